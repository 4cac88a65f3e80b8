//! The default backend: one SQLite table that logs every write under its revision.
//!
//! A commit only appends, which touches few pages. Obsolete rows are deleted later, many at a time and in order. The
//! newest row always stays, even if it records a delete, because it holds the store's revision.

mod garbage;
mod log_check;

use std::collections::HashSet;
use std::fs::{self, File};
use std::io;
use std::os::unix::fs::OpenOptionsExt;
use std::path::{Path, PathBuf};
use std::time::Duration;

use coracle_api::Revision;
use coracle_pki::files;
use rusqlite::config::DbConfig::SQLITE_DBCONFIG_NO_CKPT_ON_CLOSE;
use rusqlite::{Connection, ErrorCode, OpenFlags, Row};

use self::garbage::Garbage;
use crate::backend::{Backend, EMPTY, Erasable, Record, Stored, Take};
use crate::{OpenError, WriteError};

pub(crate) const FILE_NAME: &str = "store.db";
const FORMAT: i32 = 2;
/// It differs only in that Secrets are not encrypted.
const PLAIN_FORMAT: i32 = 1;
/// A higher number is taken for damage and not for a newer format.
const LAST_POSSIBLE_FORMAT: i32 = 255;
/// A table that exists from the commit of a rewrite until the traces of what it replaced are gone.
const ERASURE_DUE: &str = "erasure_due";
const PAGE_BYTES: usize = 16384;

/// Free pages are kept for reuse up to this number, or a quarter of the file.
const SPARE_PAGES: i64 = 256;

const FULL: &str = "the disk of the data folder is full; writes succeed again as soon as there is space on it";

/// The cache is small because reads never come here.
const SETTINGS: &str = "
    PRAGMA synchronous = FULL;
    PRAGMA cache_size = -512;
    PRAGMA wal_autocheckpoint = 128;
    PRAGMA journal_size_limit = 4194304;
    PRAGMA temp_store = MEMORY;";

const SCHEMA: &str = "
    CREATE TABLE log (
        revision INTEGER PRIMARY KEY,
        collection TEXT NOT NULL,
        key TEXT NOT NULL,
        checksum INTEGER NOT NULL,
        bytes BLOB
    ) STRICT;";

pub(crate) struct Sqlite {
    connection: Connection,
    path: PathBuf,
    newest: Revision,
    garbage: Garbage,
    format: i32,
    needs_rewrite: bool,
    /// Dropped after the connection.
    _new_log: Option<NewLog>,
}

/// A write-ahead log that only opening the file has made. It goes again if it stays empty, so a refusal leaves no trace.
struct NewLog(PathBuf);

impl Drop for NewLog {
    fn drop(&mut self) {
        if fs::metadata(&self.0).is_ok_and(|log| log.len() == 0) {
            _ = fs::remove_file(&self.0);
        }
    }
}

/// What went wrong while opening, short of the file's name.
enum Fault {
    Sqlite(rusqlite::Error),
    Io(io::Error),
    NewerFormat(i32),
    Damaged(String),
    Refused(OpenError),
}

impl From<rusqlite::Error> for Fault {
    fn from(error: rusqlite::Error) -> Self {
        Self::Sqlite(error)
    }
}

impl Fault {
    fn at(self, path: &Path) -> OpenError {
        let path = path.to_owned();
        match self {
            Self::Sqlite(error) => match error.sqlite_error_code() {
                Some(ErrorCode::DatabaseBusy) => OpenError::Locked { path },
                // The statements are right, so an unknown error is one of the schema. One without a code is a value of
                // the wrong type.
                Some(ErrorCode::DatabaseCorrupt | ErrorCode::NotADatabase | ErrorCode::Unknown) | None => {
                    OpenError::damaged(&path, error.to_string())
                }
                Some(_) => OpenError::Unavailable { path, cause: error.to_string() },
            },
            Self::Io(error) => OpenError::Unavailable { path, cause: error.to_string() },
            Self::NewerFormat(found) => OpenError::NewerFormat { path, found, known: FORMAT },
            Self::Damaged(cause) => OpenError::damaged(&path, cause),
            Self::Refused(error) => error,
        }
    }
}

impl Sqlite {
    pub fn open(folder: &Path) -> Result<Self, OpenError> {
        let path = folder.join(FILE_NAME);
        connect(&path).map_err(|fault| fault.at(&path))
    }

    /// The format in which the file was found, if a rewrite changes it.
    pub fn older_format(&self) -> Option<i32> {
        (self.format < FORMAT).then_some(self.format)
    }

    fn read_log(&mut self, take: Take<'_>) -> Result<(), Fault> {
        let mut statement = self
            .connection
            .prepare("SELECT revision, collection, key, checksum, bytes FROM log ORDER BY revision DESC")?;
        let mut rows = statement.query([])?;
        let mut seen = HashSet::new();
        self.garbage = Garbage::default();
        self.garbage.measure(self.data_bytes()?);
        while let Some(row) = rows.next()? {
            let record @ Record { collection, key, revision, bytes, .. } = read_record(row)?;
            if row.get::<_, u32>("checksum")? != checksum(&record) {
                return Err(Fault::Damaged(format!("wrong checksum at revision {revision}")));
            }
            let is_newest = seen.insert([collection, "\0", key].concat());
            match bytes {
                Some(bytes) if is_newest => {
                    take(Stored { collection, key, revision, bytes }).map_err(Fault::Refused)?
                }
                _ => self.garbage.add(revision, bytes.map_or(0, <[u8]>::len)),
            }
        }
        self.connection.set_db_config(SQLITE_DBCONFIG_NO_CKPT_ON_CLOSE, false)?;
        Ok(())
    }

    fn append(&self, records: &[Record<'_>]) -> rusqlite::Result<()> {
        self.transaction(|| {
            let mut insert = self.connection.prepare_cached("INSERT INTO log VALUES (?, ?, ?, ?, ?)")?;
            records.iter().try_for_each(|record| {
                let values = (row_id(record.revision), record.collection, record.key, checksum(record), record.bytes);
                insert.execute(values).map(drop)
            })
        })
    }

    fn delete(&self, rows: &[Revision]) -> rusqlite::Result<()> {
        let mut delete = self.connection.prepare_cached("DELETE FROM log WHERE revision = ?")?;
        for &revision in rows.iter().filter(|&&revision| revision != self.newest) {
            delete.execute([row_id(revision)])?;
        }
        let (all, free) = self.pages()?;
        let excess = free - SPARE_PAGES.max(all / 4);
        if excess > 0 {
            self.connection.pragma(None, "incremental_vacuum", excess, |_| Ok(()))?;
        }
        Ok(())
    }

    /// All of the file's, and the free ones.
    fn pages(&self) -> rusqlite::Result<(i64, i64)> {
        let count = |kind| self.connection.pragma_query_value(None, kind, |row| row.get(0));
        Ok((count("page_count")?, count("freelist_count")?))
    }

    fn data_bytes(&self) -> rusqlite::Result<usize> {
        self.pages().map(|(all, free)| usize::try_from(all - free).unwrap_or(0).saturating_mul(PAGE_BYTES))
    }

    fn replace_and_erase(&self, objects: &[Stored<'_>], garbage: &[Revision]) -> rusqlite::Result<()> {
        self.transaction(|| {
            let mut update = self.connection.prepare("UPDATE log SET checksum = ?, bytes = ? WHERE revision = ?")?;
            for &Stored { collection, key, revision, bytes } in objects {
                let record = Record { collection, key, revision, bytes: Some(bytes), replaces: None };
                update.execute((checksum(&record), bytes, row_id(revision)))?;
            }
            self.delete(garbage)?;
            self.connection.execute_batch(&format!(
                "CREATE TABLE IF NOT EXISTS {ERASURE_DUE} (unused ANY); PRAGMA user_version = {FORMAT};"
            ))
        })?;
        // VACUUM writes every page anew from the live rows. The checkpoint puts them over the old ones, cuts off the
        // rest of the file and empties the write-ahead log.
        self.connection.execute_batch(&format!("VACUUM; PRAGMA wal_checkpoint(TRUNCATE); DROP TABLE {ERASURE_DUE};"))
    }

    /// Unlike rusqlite's own transactions, this parses no SQL.
    fn transaction(&self, work: impl FnOnce() -> rusqlite::Result<()>) -> rusqlite::Result<()> {
        let run = |sql| self.connection.prepare_cached(sql)?.execute([]).map(drop);
        // Some errors roll back by themselves and some do not.
        let roll_back = || if self.connection.is_autocommit() { Ok(()) } else { run("ROLLBACK") };
        roll_back()?;
        run("BEGIN")?;
        work().and_then(|()| run("COMMIT")).or_else(|error| roll_back().and(Err(error)))
    }
}

impl Backend for Sqlite {
    fn revision(&self) -> Revision {
        self.newest
    }

    fn load(&mut self, take: Take<'_>) -> Result<(), OpenError> {
        self.read_log(take).map_err(|fault| fault.at(&self.path))
    }

    fn commit(&mut self, records: &[Record<'_>]) -> Result<(), WriteError> {
        self.append(records).map_err(|error| match error.sqlite_error_code() {
            Some(ErrorCode::DiskFull) => WriteError::Full(FULL.into()),
            _ => WriteError::Failed(error.to_string()),
        })?;
        for record in records {
            self.newest = record.revision;
            if let Some(replaced) = record.replaces {
                self.garbage.add(replaced.revision, replaced.size);
            }
            if record.bytes.is_none() {
                self.garbage.add(record.revision, 0);
            }
        }
        Ok(())
    }

    fn compact(&mut self) -> Result<(), String> {
        let Some(rows) = self.garbage.step() else { return Ok(()) };
        let left = self.transaction(|| self.delete(&rows)).and_then(|()| self.data_bytes());
        self.garbage.measure(left.map_err(|error| error.to_string())?);
        self.garbage.forget(self.newest);
        Ok(())
    }
}

impl Erasable for Sqlite {
    fn rewrite(&mut self, objects: &[Stored<'_>]) -> Result<(), OpenError> {
        let garbage = self.garbage.all();
        self.replace_and_erase(objects, &garbage).map_err(|error| Fault::from(error).at(&self.path))?;
        self.garbage.forget(self.newest);
        self.needs_rewrite = false;
        Ok(())
    }

    fn needs_rewrite(&self) -> bool {
        self.needs_rewrite
    }
}

fn connect(path: &Path) -> Result<Sqlite, Fault> {
    // SQLite takes a relative path that starts with "file:" for a URI.
    let path = std::path::absolute(path).and_then(|path| create_private(&path).map(|()| path)).map_err(Fault::Io)?;
    let log = path.with_extension("db-wal");
    let new_log = (!log.exists()).then(|| NewLog(log.clone()));
    let connection =
        Connection::open_with_flags(&path, OpenFlags::SQLITE_OPEN_READ_WRITE | OpenFlags::SQLITE_OPEN_NO_MUTEX)?;
    connection.busy_timeout(Duration::ZERO)?;
    // Until it has been read in full and found sound, the file is left as it is.
    connection.set_db_config(SQLITE_DBCONFIG_NO_CKPT_ON_CLOSE, true)?;
    // This mode keeps other processes out, and saves each transaction its locking calls and shared memory.
    connection.execute_batch("PRAGMA locking_mode = EXCLUSIVE")?;
    let format = match connection.pragma_query_value(None, "user_version", |row| row.get(0)) {
        Ok(format) => format,
        Err(error) => {
            if error.sqlite_error_code() == Some(ErrorCode::DatabaseBusy) {
                // The log is that of the process that has the lock.
                std::mem::forget(new_log);
            }
            return Err(error.into());
        }
    };
    connection.execute_batch(SETTINGS)?;
    if !(0..=LAST_POSSIBLE_FORMAT).contains(&format) || (format == 0 && connection.table_exists(None::<&str>, "log")?) {
        return Err(Fault::Damaged(format!("it says that its format is {format}")));
    }
    if format <= FORMAT {
        inspect(&connection, &path, &log)?;
    }
    match format {
        0 => connection.execute_batch(&format!(
            "PRAGMA page_size = {PAGE_BYTES}; PRAGMA auto_vacuum = INCREMENTAL; PRAGMA journal_mode = WAL;
             BEGIN; {SCHEMA} PRAGMA user_version = {FORMAT}; COMMIT;"
        ))?,
        PLAIN_FORMAT | FORMAT => {}
        newer => return Err(Fault::NewerFormat(newer)),
    }
    let newest = connection.query_one("SELECT max(revision) FROM log", [], |row| row.get::<_, Option<i64>>(0))?;
    let needs_rewrite = format == PLAIN_FORMAT || connection.table_exists(None::<&str>, ERASURE_DUE)?;
    let (newest, format) = (newest.map_or(EMPTY, revision_of), if format == 0 { FORMAT } else { format });
    Ok(Sqlite { connection, path, newest, garbage: Garbage::default(), format, needs_rewrite, _new_log: new_log })
}

/// Finds the damage that the checksums of rows cannot: rows that are not reached, and faults that only a write meets.
fn inspect(connection: &Connection, path: &Path, log: &Path) -> Result<(), Fault> {
    if let Ok(file) = File::options().write(true).open(log) {
        if connection.is_readonly(rusqlite::MAIN_DB)? && fs::metadata(path).is_ok_and(|it| !it.permissions().readonly())
        {
            return Err(Fault::Damaged("its header forbids writes".into()));
        }
        // A killed process may have left a commit that is not durable yet, and it is about to be shown.
        file.sync_data().map_err(Fault::Io)?;
        if log_check::hides_commits(&fs::read(log).map_err(Fault::Io)?, PAGE_BYTES) {
            return Err(Fault::Damaged("its write-ahead log has a wrong checksum".into()));
        }
    }
    match connection.query_one("PRAGMA quick_check(1)", [], |row| row.get::<_, String>(0))? {
        verdict if verdict == "ok" => Ok(()),
        verdict => Err(Fault::Damaged(verdict.lines().last().unwrap_or_default().into())),
    }
}

/// Makes the file before SQLite does, which then gives its mode to the write-ahead log as well.
fn create_private(path: &Path) -> io::Result<()> {
    files::make_folder(files::parent(path))?;
    // An existing file must not be opened: closing it would release a lock that this process holds on it.
    match File::options().write(true).create_new(true).mode(0o600).open(path) {
        Err(error) if error.kind() != io::ErrorKind::AlreadyExists => Err(error),
        _ => Ok(()),
    }
}

fn read_record<'a>(row: &'a Row<'_>) -> rusqlite::Result<Record<'a>> {
    Ok(Record {
        revision: revision_of(row.get(0)?),
        collection: row.get_ref(1)?.as_str()?,
        key: row.get_ref(2)?.as_str()?,
        bytes: row.get_ref(4)?.as_blob_or_null()?,
        replaces: None,
    })
}

/// SQLite notices damage to its own structure, but not to what it holds.
fn checksum(record: &Record<'_>) -> u32 {
    let mut hasher = crc32fast::Hasher::new();
    hasher.update(&row_id(record.revision).to_be_bytes());
    hasher.update(record.collection.as_bytes());
    hasher.update(record.key.as_bytes());
    hasher.update(record.bytes.unwrap_or_default());
    hasher.finalize()
}

fn row_id(revision: Revision) -> i64 {
    revision.0.cast_signed()
}

fn revision_of(row_id: i64) -> Revision {
    Revision(row_id.cast_unsigned())
}
