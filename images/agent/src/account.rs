//! Who a command runs as, from the guest's own `/etc/passwd` and `/etc/group`.

use std::cell::RefCell;
use std::fs;
use std::rc::Rc;
use std::time::SystemTime;

use rustix::process::{Gid, Uid};

use crate::image::IMAGE;

const FILES: [&str; 2] = ["/etc/passwd", "/etc/group"];

#[derive(Debug, PartialEq)]
pub struct Account {
    pub name: String,
    pub uid: Uid,
    pub gid: Gid,
    pub groups: Vec<Gid>,
    pub home: String,
    pub shell: String,
}

type Stamp = [Option<SystemTime>; 2];

/// Remembers the last answer for as long as the files stay the same.
#[derive(Default)]
pub struct Accounts(RefCell<Option<(Stamp, String, Rc<Account>)>>);

impl Accounts {
    pub fn find(&self, user: Option<&str>) -> Result<Rc<Account>, String> {
        let user = user.unwrap_or(&IMAGE.user);
        let stamp = FILES.map(|path| fs::metadata(path).and_then(|file| file.modified()).ok());
        if let Some((_, _, account)) = self.0.borrow().as_ref().filter(|last| last.0 == stamp && last.1 == user) {
            return Ok(account.clone());
        }
        let [passwd, group] = FILES.map(|path| fs::read(path).unwrap_or_default());
        let account = Rc::new(look_up(user, &String::from_utf8_lossy(&passwd), &String::from_utf8_lossy(&group))?);
        self.0.replace(Some((stamp, user.to_owned(), account.clone())));
        Ok(account)
    }
}

fn rows<const N: usize>(file: &str) -> impl Iterator<Item = [&str; N]> {
    file.lines().filter_map(|line| line.split(':').collect::<Vec<_>>().try_into().ok())
}

/// The largest id means "leave it as it is" to the kernel, which here would be root.
fn id(text: &str) -> Option<u32> {
    text.parse().ok().filter(|id| *id != u32::MAX)
}

fn look_up(wanted: &str, passwd: &str, group: &str) -> Result<Account, String> {
    let (user, wanted_group) = wanted.split_once(':').map_or((wanted, None), |(user, group)| (user, Some(group)));
    let row = rows(passwd).find(|[name, _, uid, ..]: &[&str; 7]| *name == user || *uid == user);
    // As in a container, a number needs no account.
    let [name, _, uid, gid, _, home, shell] = row.unwrap_or([user, "", user, user, "", "/", ""]);
    let (uid, gid) = id(uid).zip(id(gid)).ok_or_else(|| format!("the rig has no user named {user:?}"))?;
    let gid = match wanted_group {
        None => gid,
        Some(wanted) => {
            let number = rows(group).find(|[name, ..]: &[&str; 4]| *name == wanted).map_or(wanted, |row| row[2]);
            id(number).ok_or_else(|| format!("the rig has no group named {wanted:?}"))?
        }
    };
    let memberships = rows(group).filter(|[.., members]: &[&str; 4]| members.split(',').any(|member| member == name));
    Ok(Account {
        name: name.to_owned(),
        uid: Uid::from_raw(uid),
        gid: Gid::from_raw(gid),
        groups: memberships.filter_map(|row| id(row[2])).chain([gid]).map(Gid::from_raw).collect(),
        home: home.to_owned(),
        shell: if shell.is_empty() { "/bin/sh" } else { shell }.to_owned(),
    })
}

#[cfg(test)]
mod tests {
    use super::*;

    const PASSWD: &str = "root:x:0:0::/root:/bin/bash\nbroken\nrig:x:1000:1000::/home/rig:/bin/bash\n";
    const GROUP: &str = "sudo:x:27:other,rig\nrigs:x:28:rigs\nrig:x:1000:\n";

    #[test]
    fn a_name_and_its_number_are_the_same_account() {
        let account = look_up("rig", PASSWD, GROUP).unwrap();
        assert_eq!(account.groups, [27, 1000].map(Gid::from_raw));
        assert_eq!(look_up("1000", PASSWD, GROUP).unwrap(), account);
    }

    #[test]
    fn a_number_needs_no_account() {
        let account = look_up("4242:sudo", PASSWD, GROUP).unwrap();
        assert_eq!((account.uid.as_raw(), account.gid.as_raw(), &*account.home), (4242, 27, "/"));
    }

    #[test]
    fn an_unknown_user_never_becomes_root() {
        for user in ["nobody", "", "-1", "4294967295", "rig:nothing"] {
            assert!(look_up(user, PASSWD, GROUP).is_err(), "{user}");
        }
    }
}
