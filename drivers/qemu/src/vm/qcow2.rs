//! An empty qcow2 layer. Writing its few fields takes microseconds, where running qemu-img takes longer than a claim.

use std::fs::File;
use std::io;
use std::os::unix::fs::FileExt;
use std::path::Path;

const CLUSTER_BITS: u32 = 16;
const CLUSTER: u64 = 1 << CLUSTER_BITS;
/// The guest bytes that one entry of the top table maps.
const TOP_ENTRY_SPAN: u64 = CLUSTER / 8 * CLUSTER;

/// The layer names no backing file: the chain is given on QEMU's command line.
pub fn create(path: &Path, size: u64) -> io::Result<File> {
    // One cluster each for the header, the table of reference counts and its one block; then the top table.
    let (count_table, count_block, top_table) = (CLUSTER, 2 * CLUSTER, 3 * CLUSTER);
    let top_entries = size.div_ceil(TOP_ENTRY_SPAN);
    let clusters = 3 + (8 * top_entries).div_ceil(CLUSTER);

    let file = File::options().read(true).write(true).create(true).truncate(true).open(path)?;
    let mut header = [0; 104];
    let mut field = |offset: usize, value: &[u8]| header[offset..][..value.len()].copy_from_slice(value);
    field(0, b"QFI\xfb");
    field(4, &3u32.to_be_bytes()); // version
    field(20, &CLUSTER_BITS.to_be_bytes());
    field(24, &size.to_be_bytes());
    field(36, &(top_entries as u32).to_be_bytes());
    field(40, &top_table.to_be_bytes());
    field(48, &count_table.to_be_bytes());
    field(56, &1u32.to_be_bytes()); // clusters in the count table
    field(96, &4u32.to_be_bytes()); // counts have 2^4 bits
    field(100, &104u32.to_be_bytes()); // header length
    file.write_all_at(&header, 0)?;
    file.write_all_at(&count_block.to_be_bytes(), count_table)?;
    file.write_all_at(&1u16.to_be_bytes().repeat(clusters as usize), count_block)?;
    file.set_len(clusters * CLUSTER)?;
    Ok(file)
}
