//! What the store needs from whatever makes its writes durable.

use coracle_api::Revision;

use crate::{OpenError, WriteError};

/// The revision of a store without writes. The API gives 0 a meaning of its own.
pub(crate) const EMPTY: Revision = Revision(1);

/// An object's bytes as they were given to the store, without a revision in them.
pub(crate) struct Stored<'a> {
    pub collection: &'a str,
    pub key: &'a str,
    pub revision: Revision,
    pub bytes: &'a [u8],
}

/// A write whose condition the store has checked.
pub(crate) struct Record<'a> {
    pub collection: &'a str,
    pub key: &'a str,
    pub revision: Revision,
    /// `None` deletes the object.
    pub bytes: Option<&'a [u8]>,
    pub replaces: Option<Replaced>,
}

/// The version of an object that a write makes obsolete.
#[derive(Clone, Copy)]
pub(crate) struct Replaced {
    pub revision: Revision,
    pub size: usize,
}

pub(crate) type Take<'a> = &'a mut dyn FnMut(Stored<'_>) -> Result<(), OpenError>;

pub(crate) trait Backend: Send {
    /// The highest revision that was ever committed.
    fn revision(&self) -> Revision;

    /// Shows every live object to `take`. If that fails, the files stay as they are.
    fn load(&mut self, take: Take<'_>) -> Result<(), OpenError>;

    /// Makes all the records durable, or none of them and says why. Their revisions ascend.
    fn commit(&mut self, records: &[Record<'_>]) -> Result<(), WriteError>;

    /// Takes one short step to free the space of obsolete records, if there are enough of them.
    fn compact(&mut self) -> Result<(), String>;
}

/// A backend whose files can be cleared of what was once written to them.
pub(crate) trait Erasable: Backend {
    /// Gives these loaded objects other bytes at the same revisions, all or none. Then erases every obsolete record and
    /// whatever is left of former ones.
    fn rewrite(&mut self, objects: &[Stored<'_>]) -> Result<(), OpenError>;

    /// Whether the files are of a format without encryption, or a rewrite was cut short.
    fn needs_rewrite(&self) -> bool;
}
