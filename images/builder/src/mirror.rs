//! Fetching from a Debian mirror without apt, and trusting it no more than apt does: the keyring vouches for the
//! release, the release for the list of packages, and the list for each package. Everything here blocks.

use std::fs;
use std::io::{self, Read};
use std::process::Command;

use anyhow::{Context, Result, bail, ensure};
use liblzma::read::XzDecoder;
use rigs_platform::{Arch, programs};

use crate::Digest;
use crate::bootstrap::SUITE;

/// Nothing says beforehand how large it is.
const LONGEST_RELEASE: u64 = 4 << 20;

pub struct Mirror {
    pub address: String,
    pub keyring: Vec<u8>,
}

/// What something that is trusted says of a file.
#[derive(Debug, PartialEq)]
struct Listing {
    path: String,
    size: u64,
    digest: Digest,
}

impl Mirror {
    /// The files of the kernel that a metapackage such as `linux-image-arm64` stands for, as a tar stream.
    pub fn kernel(&self, metapackage: &str) -> Result<impl Read + use<>> {
        let list = list_of_packages(&self.release()?, Arch::of_guests()).context("its release lists no packages")?;
        let packages = io::read_to_string(XzDecoder::new(&self.fetch_listed(&list)?[..]))?;
        let kernel = kernel_in(&packages, metapackage).with_context(|| format!("it has no {metapackage}"))?;
        let mut members = ar::Archive::new(io::Cursor::new(self.fetch_listed(&kernel)?));
        while let Some(mut member) = members.next_entry().transpose()? {
            if member.header().identifier() == b"data.tar.xz" {
                let mut files = Vec::new();
                member.read_to_end(&mut files)?;
                return Ok(XzDecoder::new(io::Cursor::new(files)));
            }
        }
        bail!("{} has no data.tar.xz", kernel.path)
    }

    fn release(&self) -> Result<String> {
        let (gpgv, folder) = (programs::GPGV.find()?, tempfile::tempdir()?);
        let signed = String::from_utf8(self.fetch(&format!("dists/{SUITE}/InRelease"), LONGEST_RELEASE)?)?;
        let (release, signatures) = split_signed(&signed).context("its release is not signed")?;
        let files =
            [("keyring.gpg", &*self.keyring), ("signatures", signatures.as_bytes()), ("release", release.as_bytes())];
        for (name, content) in files {
            fs::write(folder.path().join(name), content)?;
        }
        let arguments = "--homedir . --status-fd 1 --weak-digest SHA1 --keyring ./keyring.gpg signatures release";
        let checked = Command::new(gpgv).args(arguments.split(' ')).current_dir(&folder).output()?;
        // Its exit status would also fail a release that a key newer than the keyring has signed as well.
        let says =
            |word: &str| String::from_utf8_lossy(&checked.stdout).lines().any(|it| it.split(' ').nth(1) == Some(word));
        ensure!(
            says("GOODSIG") && !says("BADSIG"),
            "its release is not signed by a key in the base image's keyring; set RIG_DEBIAN_MIRROR to another mirror"
        );
        ensure!(field(release, "Codename") == Some(SUITE), "it has another release under the name of {SUITE}");
        Ok(release.to_owned())
    }

    fn fetch_listed(&self, Listing { path, size, digest }: &Listing) -> Result<Vec<u8>> {
        let bytes = self.fetch(path, *size)?;
        ensure!(
            Digest::of(&bytes[..])? == *digest,
            "{path} is not the file that Debian signed; try again later, or set RIG_DEBIAN_MIRROR to another mirror"
        );
        Ok(bytes)
    }

    /// No more than the first `limit` bytes.
    fn fetch(&self, path: &str, limit: u64) -> Result<Vec<u8>> {
        let download = || {
            let response = rigs_oci::client().build().new_agent().get(format!("{}/{path}", self.address)).call()?;
            let mut bytes = Vec::new();
            response.into_body().into_reader().take(limit).read_to_end(&mut bytes)?;
            anyhow::Ok(bytes)
        };
        download().with_context(|| format!("cannot download {path}"))
    }
}

/// The text and its signatures. They are checked apart, so that what is used is exactly what was checked.
fn split_signed(message: &str) -> Option<(&str, &str)> {
    let (_, rest) = message.split_once("\n\n")?;
    let end = rest.find("\n-----BEGIN PGP SIGNATURE-----")?;
    Some((&rest[..end], &rest[end + 1..]))
}

fn field<'a>(stanza: &'a str, name: &str) -> Option<&'a str> {
    stanza.lines().find_map(|line| line.strip_prefix(name)?.strip_prefix(": "))
}

/// The release has a line for each kind of checksum, and only the SHA-256 parses.
fn list_of_packages(release: &str, arch: Arch) -> Option<Listing> {
    let name = format!("main/binary-{arch}/Packages.xz");
    release.lines().filter_map(|line| line.strip_suffix(&name)?.strip_suffix(' ')).find_map(|line| {
        let (digest, size) = line.trim().split_once(' ')?;
        let path = format!("dists/{SUITE}/{name}");
        Some(Listing { path, size: size.trim().parse().ok()?, digest: digest.parse().ok()? })
    })
}

fn kernel_in(packages: &str, metapackage: &str) -> Option<Listing> {
    let kernels: Vec<_> = packages.split("\n\n").filter(|stanza| stanza.starts_with("Package: linux-image-")).collect();
    let find = |name| kernels.iter().find(|stanza| field(stanza, "Package") == Some(name));
    let mut needed = field(find(metapackage)?, "Depends")?.split([',', ' ']);
    let kernel = find(needed.find(|name| name.starts_with("linux-image-"))?)?;
    Some(Listing {
        path: field(kernel, "Filename")?.to_owned(),
        size: field(kernel, "Size")?.parse().ok()?,
        digest: field(kernel, "SHA256")?.parse().ok()?,
    })
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;

    fn listing(path: &str, number: u64) -> Option<Listing> {
        Some(Listing { path: path.to_owned(), size: number, digest: format!("{number:064}").parse().unwrap() })
    }

    #[test]
    fn the_list_of_packages_is_taken_by_its_architecture_and_its_sha_256() {
        let [main, other] = ["main/binary-arm64/Packages.xz", "main/binary-amd64/Packages.xz"];
        let release = format!("MD5Sum:\n {:032} 1 {main}\nSHA256:\n {:064} 2 {other}\n {:064}   3 {main}\n", 1, 2, 3);
        assert_eq!(list_of_packages(&release, Arch::Arm64), listing(&format!("dists/trixie/{main}"), 3));
    }

    proptest! {
        #![proptest_config(ProptestConfig { rng_seed: prop::test_runner::RngSeed::Fixed(1), ..Default::default() })]

        #[test]
        fn the_kernel_is_the_one_that_the_metapackage_names(order in Just((0..12u64).collect::<Vec<_>>()).prop_shuffle()) {
            let stanza = |number| match number {
                0 => "Package: linux-image-arm64\nPre-Depends: linux-image-2\nDepends: linux-base, linux-image-1 (= 1)\n".into(),
                _ => format!("Package: linux-image-{number}\nInstalled-Size: 99\nFilename: {number}.deb\nSize: {number}\nSHA256: {number:064}\n"),
            };
            let packages = order.into_iter().map(stanza).collect::<Vec<String>>().join("\n");
            prop_assert_eq!(kernel_in(&packages, "linux-image-arm64"), listing("1.deb", 1));
            prop_assert_eq!(kernel_in(&packages, "linux-image-arm"), None);
        }
    }
}
