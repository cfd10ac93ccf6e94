//! Reading and writing a non-blocking descriptor from a task.

use std::io;
use std::os::fd::OwnedFd;

use rustix::buffer::spare_capacity;
use tokio::io::Interest;
use tokio::io::unix::AsyncFd;

pub struct Descriptor(AsyncFd<OwnedFd>);

pub fn register(fd: OwnedFd, interest: Interest) -> io::Result<AsyncFd<OwnedFd>> {
    // SAFETY: an `OwnedFd` stays open and the same for as long as it is owned.
    Ok(unsafe { AsyncFd::register_with_interest(fd, interest) }?)
}

impl Descriptor {
    pub fn new(fd: OwnedFd, interest: Interest) -> io::Result<Self> {
        rustix::io::ioctl_fionbio(&fd, true)?;
        Ok(Self(register(fd, interest)?))
    }

    pub fn fd(&self) -> &OwnedFd {
        self.0.get_ref()
    }

    /// Replaces the content of `buffer` with the next bytes. False at the end, which a terminal reports as an error.
    pub async fn read(&self, buffer: &mut Vec<u8>) -> bool {
        buffer.clear();
        let read = self.0.async_io(Interest::READABLE, |fd| Ok(rustix::io::read(fd, spare_capacity(buffer))?));
        matches!(read.await, Ok(1..))
    }

    /// As [`Self::read`], but `None` if it would have to wait.
    pub fn read_now(&self, buffer: &mut Vec<u8>) -> Option<bool> {
        buffer.clear();
        let read = rustix::io::read(self.fd(), spare_capacity(buffer));
        (read != Err(rustix::io::Errno::AGAIN)).then_some(matches!(read, Ok(1..)))
    }

    pub async fn write_all(&self, mut bytes: &[u8]) -> io::Result<()> {
        while !bytes.is_empty() {
            let mut ready = self.0.writable().await?;
            // A terminal whose other end is gone stays "ready" for ever.
            if ready.ready().is_write_closed() {
                return Err(io::ErrorKind::BrokenPipe.into());
            }
            if let Ok(written) = ready.try_io(|fd| Ok(rustix::io::write(fd, bytes)?)) {
                bytes = &bytes[written?..];
            }
        }
        Ok(())
    }
}
