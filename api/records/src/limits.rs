//! The stated limits of the record API.

/// The size of a request's body, and of a stored record.
pub const RECORD_BYTES: usize = 1 << 20;
/// How deeply a request's body may nest.
pub const NESTING: usize = 32;
/// The operations in one JSON patch.
pub const PATCH_OPERATIONS: usize = 1000;
/// The records in the store, of all kinds together.
pub const RECORDS: usize = 100_000;
/// Their size together. They are all held in memory.
pub const STORE_BYTES: usize = 512 << 20;
/// The events that are kept. Beyond this the oldest are dropped.
pub const EVENTS: usize = 5000;
