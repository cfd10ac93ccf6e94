//! Unix sockets: paths of any length, and descriptors sent along with bytes.

use std::io::{self, IoSlice, IoSliceMut};
use std::mem::MaybeUninit;
use std::os::fd::{AsFd, BorrowedFd, OwnedFd};
use std::os::unix::net::{UnixListener, UnixStream};
use std::path::Path;

use rustix::io::{FdFlags, fcntl_setfd};
use rustix::net::{
    RecvAncillaryBuffer, RecvAncillaryMessage, RecvFlags, SendAncillaryBuffer, SendAncillaryMessage, SendFlags,
};

use crate::os;

/// Linux's limit for one message, which is the lower one.
pub const MAX_DESCRIPTORS: usize = 253;

/// A socket's address holds about 100 bytes, so its folder is given a short name.
fn by_short_path<T>(path: &Path, operation: impl FnOnce(&Path) -> io::Result<T>) -> io::Result<T> {
    let (folder, name) = path.parent().zip(path.file_name()).ok_or(io::ErrorKind::InvalidInput)?;
    let (_while_it_lasts, alias) = os::short_name(folder)?;
    operation(&alias.join(name))
}

/// Replaces a socket that an earlier process left behind.
pub fn listen(path: &Path) -> io::Result<UnixListener> {
    let _ = std::fs::remove_file(path);
    by_short_path(path, |path| UnixListener::bind(path))
}

pub fn connect(path: &Path) -> io::Result<UnixStream> {
    by_short_path(path, |path| UnixStream::connect(path))
}

/// Whether the process that listens has been killed, and has not closed its socket yet.
pub fn peer_is_dying(stream: &UnixStream) -> bool {
    os::peer(stream).is_some_and(os::is_dying)
}

/// Whether the other side has closed the connection, or is about to.
pub fn peer_has_gone(stream: &UnixStream) -> bool {
    peer_is_dying(stream)
        || matches!(rustix::net::recv(stream, &mut [0], RecvFlags::PEEK | RecvFlags::DONTWAIT), Ok((0, _)))
}

pub fn send_with(socket: impl AsFd, bytes: &[u8], descriptors: &[BorrowedFd]) -> io::Result<usize> {
    let mut space = [MaybeUninit::uninit(); rustix::cmsg_space!(ScmRights(MAX_DESCRIPTORS))];
    let mut control = SendAncillaryBuffer::new(&mut space);
    if !control.push(SendAncillaryMessage::ScmRights(descriptors)) {
        return Err(io::Error::other("too many descriptors for one message"));
    }
    // Rust programs ignore SIGPIPE.
    Ok(rustix::net::sendmsg(socket, &[IoSlice::new(bytes)], &mut control, SendFlags::empty())?)
}

/// Reads one byte, and the descriptors that were sent with it. No other thread may start a program meanwhile.
pub fn receive_descriptors(socket: impl AsFd) -> io::Result<Vec<OwnedFd>> {
    let mut space = [MaybeUninit::uninit(); rustix::cmsg_space!(ScmRights(MAX_DESCRIPTORS))];
    let mut control = RecvAncillaryBuffer::new(&mut space);
    rustix::net::recvmsg(socket, &mut [IoSliceMut::new(&mut [0])], &mut control, RecvFlags::empty())?;
    match control.drain().next() {
        Some(RecvAncillaryMessage::ScmRights(descriptors)) => {
            descriptors.map(|fd| Ok(fcntl_setfd(&fd, FdFlags::CLOEXEC).map(|()| fd)?)).collect()
        }
        _ => Err(io::Error::other("no descriptors were sent")),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_descriptor_crosses_a_socket_whose_path_is_too_long_for_an_address() {
        let root = tempfile::tempdir().unwrap();
        let folder = root.path().join("long ".repeat(40));
        std::fs::create_dir(&folder).unwrap();
        let listener = listen(&folder.join("socket")).unwrap();
        let (client, (server, _)) = (connect(&folder.join("socket")).unwrap(), listener.accept().unwrap());
        assert_eq!(os::peer(&client), Some(std::process::id()));

        send_with(&client, b"+", &[listener.as_fd()]).unwrap();
        let received = receive_descriptors(&server).unwrap();
        assert_eq!(
            received.iter().map(|fd| rustix::io::fcntl_getfd(fd).unwrap()).collect::<Vec<_>>(),
            [FdFlags::CLOEXEC]
        );
        drop(server);
        assert!(peer_has_gone(&client));
    }
}
