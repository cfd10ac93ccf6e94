//! The names under which records are kept.

use std::{borrow::Borrow, collections::BTreeMap, ops::Bound, sync::Arc};

/// `collection/namespace/name`, so that a collection and a namespace in it are each one range of keys.
#[derive(Clone, Debug, Eq, Hash, Ord, PartialEq, PartialOrd)]
pub struct Key(pub(crate) Arc<str>);

impl Key {
    /// The namespace is empty for a record that has none.
    pub fn new(collection: &str, namespace: &str, name: &str) -> Self {
        Self([collection, namespace, name].join("/").into())
    }

    pub fn collection(&self) -> &str {
        self.part(0)
    }

    pub fn namespace(&self) -> &str {
        self.part(1)
    }

    pub fn name(&self) -> &str {
        self.part(2)
    }

    fn part(&self, index: usize) -> &str {
        self.0.splitn(3, '/').nth(index).unwrap_or_default()
    }
}

impl Borrow<str> for Key {
    fn borrow(&self) -> &str {
        &self.0
    }
}

/// The keys of one collection, in one namespace or in all.
#[derive(Clone, Debug)]
pub struct Prefix(String);

impl Prefix {
    pub fn new(collection: &str, namespace: Option<&str>) -> Self {
        Self(namespace.map_or_else(|| format!("{collection}/"), |namespace| format!("{collection}/{namespace}/")))
    }

    pub fn covers(&self, key: &Key) -> bool {
        key.0.starts_with(&self.0)
    }

    /// The entries under this prefix, in order, that come after `after`.
    pub(crate) fn range<'a, V>(
        &'a self,
        map: &'a BTreeMap<Key, V>,
        after: Option<&Key>,
    ) -> impl Iterator<Item = (&'a Key, &'a V)> + use<'a, V> {
        let start = after.map_or(Bound::Included(&*self.0), |key| Bound::Excluded(&*key.0));
        map.range::<str, _>((start, Bound::Unbounded)).take_while(|(key, _)| self.covers(key))
    }
}
