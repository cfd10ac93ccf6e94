//! Taking pages of RAM out of QEMU's migration stream.
//!
//! QEMU saves every page, and loading a page makes it private. With the pages that still equal the template left out, a
//! hibernated machine is small and shares them again when it wakes.

use std::io::{self, BufRead, Read, Write};

use anyhow::{Result, bail, ensure};

use super::command_line::RAM;

pub const PAGE: usize = 4096;
pub const ZERO_PAGE: [u8; PAGE] = [0; PAGE];

const RAM_SECTION_NAME: &[u8] = b"\x03ram\0\0\0\0";
const LONGEST_PREAMBLE: usize = 4096;
const SECTION_PART: u8 = 0x02;
const SECTION_END: u8 = 0x03;
/// From QEMU 10 on, one comes before the last section of RAM.
const COMMAND: u8 = 0x08;
const SECTION_FOOTER: u8 = 0x7e;
/// The devices' state is far smaller, whatever the guest has done.
const LONGEST_TAIL: u64 = 256 << 20;

/// The low bits of each record's first word.
mod flag {
    pub const ZERO: u64 = 0x02;
    pub const BLOCK_LIST: u64 = 0x04;
    pub const PAGE: u64 = 0x08;
    pub const END: u64 = 0x10;
    pub const SAME_BLOCK: u64 = 0x20;
    /// QEMU 8.1 writes it even with one channel.
    pub const FLUSH: u64 = 0x200;
}

/// Copies a stream, without the pages of the guest's RAM for which `keep(offset, content)` is false.
pub fn filter(
    input: impl BufRead,
    output: impl Write,
    keep: impl FnMut(u64, &[u8; PAGE]) -> io::Result<bool>,
) -> Result<()> {
    let mut filter = Filter { input, output, keep, block: Vec::new() };
    filter.preamble()?;
    loop {
        filter.records()?;
        let [footer, section @ ..] = filter.copy::<5>()?;
        ensure!(footer == SECTION_FOOTER, "a section of QEMU's saved state has no footer");
        while filter.input.fill_buf()?.first() == Some(&COMMAND) {
            let [_, _, _, length @ ..] = filter.copy::<5>()?;
            io::copy(&mut filter.input.by_ref().take(u16::from_be_bytes(length).into()), &mut filter.output)?;
        }
        if !matches!(filter.input.fill_buf()?.first(), Some(&(SECTION_PART | SECTION_END))) {
            break;
        }
        let [_, next @ ..] = filter.copy::<5>()?;
        ensure!(next == section, "QEMU's saved state has a section that is not known");
    }
    let copied = io::copy(&mut filter.input.take(LONGEST_TAIL), &mut filter.output)?;
    ensure!(copied < LONGEST_TAIL, "QEMU's saved state does not end");
    Ok(filter.output.flush()?)
}

struct Filter<R, W, F> {
    input: R,
    output: W,
    keep: F,
    /// The name of the block that the last page was in, after its length.
    block: Vec<u8>,
}

impl<R: BufRead, W: Write, F: FnMut(u64, &[u8; PAGE]) -> io::Result<bool>> Filter<R, W, F> {
    fn read<const N: usize>(&mut self) -> io::Result<[u8; N]> {
        let mut bytes = [0; N];
        self.input.read_exact(&mut bytes)?;
        Ok(bytes)
    }

    fn copy<const N: usize>(&mut self) -> io::Result<[u8; N]> {
        let bytes = self.read()?;
        self.output.write_all(&bytes)?;
        Ok(bytes)
    }

    fn read_name(&mut self) -> io::Result<Vec<u8>> {
        let [length] = self.read()?;
        let mut name = vec![length; 1 + usize::from(length)];
        self.input.read_exact(&mut name[1..])?;
        Ok(name)
    }

    /// The header and the configuration differ between versions, and end where the section of RAM starts.
    fn preamble(&mut self) -> Result<()> {
        let mut seen = Vec::new();
        while !seen.ends_with(RAM_SECTION_NAME) {
            ensure!(seen.len() < LONGEST_PREAMBLE, "QEMU's saved state does not start with its RAM");
            seen.extend(self.copy::<1>()?);
        }
        ensure!(self.copy()? == 4u32.to_be_bytes(), "this QEMU saves RAM in a format that is not known");
        Ok(())
    }

    fn records(&mut self) -> Result<()> {
        let mut page = ZERO_PAGE;
        loop {
            let word = u64::from_be_bytes(self.read()?);
            let (offset, flags) = (word & !(PAGE as u64 - 1), word & (PAGE as u64 - 1));
            let kind = flags & !flag::SAME_BLOCK;
            if matches!(kind, flag::ZERO | flag::PAGE) && flags == kind {
                self.block = self.read_name()?;
            }
            let (content, payload): (_, &[u8]) = match kind {
                flag::END => return Ok(self.output.write_all(&word.to_be_bytes())?),
                flag::FLUSH => {
                    self.output.write_all(&word.to_be_bytes())?;
                    continue;
                }
                flag::BLOCK_LIST => {
                    self.output.write_all(&word.to_be_bytes())?;
                    self.block_list(offset)?;
                    continue;
                }
                flag::ZERO if self.read()? == [0] => (&ZERO_PAGE, &[0]),
                flag::PAGE => {
                    self.input.read_exact(&mut page)?;
                    (&page, &page)
                }
                _ => bail!("QEMU's saved state has a record that is not known ({flags:#x})"),
            };
            if self.block.get(1..) != Some(RAM.as_bytes()) || (self.keep)(offset, content)? {
                // Always with its block's name, since the page before it may have been left out.
                for part in [&(offset | kind).to_be_bytes(), &self.block[..], payload] {
                    self.output.write_all(part)?;
                }
            }
        }
    }

    fn block_list(&mut self, mut total: u64) -> Result<()> {
        while total > 0 {
            let name = self.read_name()?;
            self.output.write_all(&name)?;
            let length = u64::from_be_bytes(self.copy()?);
            ensure!((1..=total).contains(&length), "QEMU's list of memory blocks does not add up");
            total -= length;
            // Its address, which x-ignore-shared adds.
            self.copy::<8>()?;
        }
        Ok(())
    }
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;

    /// Pages as (in the guest's RAM, number, every byte of it), written as QEMU would.
    fn stream(pages: &[(bool, u8, u8)], abbreviate: bool) -> Vec<u8> {
        let (end, footer) = (flag::END.to_be_bytes(), b"\x7e\0\0\0\x02");
        let size = (256 * PAGE as u64).to_be_bytes();
        let list = ((256 * PAGE as u64) | flag::BLOCK_LIST).to_be_bytes();
        let start = b"QEVM\0\0\0\x03\x07\0\0\0\x07microvm\x01\0\0\0\x02\x03ram\0\0\0\0\0\0\0\x04";
        let (flush, command) = (flag::FLUSH.to_be_bytes(), b"\x08\0\x0b\0\0");
        let mut bytes =
            [&start[..], &list, b"\x03ram", &size, &[0; 8], &flush, &end, footer, command, b"\x03\0\0\0\x02"].concat();
        for (index, &(in_ram, number, fill)) in pages.iter().enumerate() {
            let same = abbreviate && index > 0 && pages[index - 1].0 == in_ram;
            let flags = if fill == 0 { flag::ZERO } else { flag::PAGE } | if same { flag::SAME_BLOCK } else { 0 };
            bytes.extend(((u64::from(number) * PAGE as u64) | flags).to_be_bytes());
            bytes.extend(if same {
                &b""[..]
            } else if in_ram {
                &b"\x03ram"[..]
            } else {
                b"\x04bios"
            });
            bytes.extend(vec![fill; if fill == 0 { 1 } else { PAGE }]);
        }
        [&bytes[..], &end, footer, b"\x04devices"].concat()
    }

    proptest! {
        #![proptest_config(ProptestConfig { rng_seed: prop::test_runner::RngSeed::Fixed(1), ..Default::default() })]

        #[test]
        fn only_the_unwanted_pages_of_ram_go(pages in prop::collection::vec((any::<bool>(), any::<u8>(), 0..3u8), 0..20)) {
            let mut output = Vec::new();
            let wanted = |number: u64, fill: u8| (number + u64::from(fill)).is_multiple_of(2);
            filter(&stream(&pages, true)[..], &mut output, |offset, page| Ok(wanted(offset / 4096, page[9]))).unwrap();
            let kept: Vec<_> = pages.into_iter().filter(|page| !page.0 || wanted(page.1.into(), page.2)).collect();
            prop_assert!(output == stream(&kept, false));
        }

        #[test]
        fn a_damaged_stream_never_makes_much_more_than_it_read(place: prop::sample::Index, byte: u8) {
            let mut input = stream(&[(true, 1, 0), (true, 2, 0), (false, 0, 0)], true);
            *place.get_mut(&mut input) = byte;
            let mut output = Vec::new();
            let _ = filter(&input[..], &mut output, |_, _| Ok(true));
            prop_assert!(output.len() < 3 * input.len());
        }
    }
}
