//! Real packages, from the registries that this host is set up to use, with no rule but the baseline.

use crate::with_dev;

#[test]
fn apt_and_pip_install_in_a_default_terminal() {
    let home = with_dev();
    let apt = "sudo apt-get update -qq --error-on=any -o Acquire::Languages=none && sudo apt-get install -qqy hello >&2 && hello";
    let pip = "python3 -m venv venv && venv/bin/pip install -q six && venv/bin/python -c 'import six; print(six.PY3)'";
    assert_eq!(home.sh("dev", apt).ok(), "Hello, world!\n");
    assert_eq!(home.sh("dev", pip).ok(), "True\n");
}
