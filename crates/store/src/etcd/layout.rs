//! The names of a cluster's entries in etcd.

pub struct Layout {
    prefix: String,
    /// The format, and what revisions count from. Every write depends on it, so replacing it shuts all servers out.
    pub charter: String,
    /// The cluster's keys.
    pub keys: String,
    /// Every write of an object writes this too, as its last step. With a delete it holds the object's final state.
    pub head: String,
    objects: String,
}

impl Layout {
    pub fn new(prefix: &str) -> Self {
        let prefix = prefix.trim_end_matches('/').to_owned();
        let [charter, keys, head, objects] =
            ["charter", "keys", "head", "objects/"].map(|it| format!("{prefix}/@{it}"));
        Self { prefix, charter, keys, head, objects }
    }

    /// The bounds of all entries. The `@` keeps out those of a cluster whose prefix begins with this one's.
    pub fn everything(&self) -> (String, String) {
        (format!("{}/@", self.prefix), format!("{}/A", self.prefix))
    }

    pub fn all_objects(&self) -> (String, String) {
        (self.objects.clone(), format!("{}0", self.objects.trim_end_matches('/')))
    }

    pub fn object(&self, collection: &str, key: &str) -> String {
        [&self.objects, collection, ":", key].concat()
    }

    /// The collection and the key, if this is the name of an object's entry.
    pub fn parse_object<'a>(&self, name: &'a str) -> Option<(&'a str, &'a str)> {
        name.strip_prefix(&self.objects)?.split_once(':')
    }

    /// Written by each write that takes this turn.
    pub fn turn(&self, slot: usize) -> String {
        format!("{}/@turns/{slot}", self.prefix)
    }
}
