//! The forms that text fields take. Each is a pattern for the schema and the words that explain it to a person.

use std::sync::OnceLock;

use regex_lite::Regex;

pub(crate) struct Format {
    /// In the syntax that RE2 and ECMAScript share, since a cluster and an editor match it too.
    pub pattern: &'static str,
    pub expected: &'static str,
    compiled: OnceLock<Regex>,
}

impl Format {
    pub fn matches(&self, text: &str) -> bool {
        self.compiled.get_or_init(|| Regex::new(self.pattern).expect("the patterns are tested")).is_match(text)
    }

    pub fn with_pattern(pattern: &str) -> Option<&'static Self> {
        ALL.iter().copied().find(|format| format.pattern == pattern)
    }
}

macro_rules! formats {
    ($($name:ident = $pattern:expr, $expected:expr;)+) => {
        $(pub(crate) static $name: Format = Format { pattern: $pattern, expected: $expected, compiled: OnceLock::new() };)+
        static ALL: &[&Format] = &[$(&$name),+];
    };
}

formats! {
    DURATION = r"^[1-9][0-9]{0,5}(ms|s|m|h|d)([0-9]{1,6}(ms|s|m|h|d)){0,4}$",
        "a duration such as 90s, 45m or 1h30m";
    DURATION_OR_NEVER = r"^(never|[1-9][0-9]{0,5}(ms|s|m|h|d)([0-9]{1,6}(ms|s|m|h|d)){0,4})$",
        "a duration such as 90s, 45m or 1h30m, or `never`";
    SIZE = r"^([0-9]{1,9}(\.[0-9]{1,3})?(Ki|Mi|Gi)|[0-9]{1,6}(\.[0-9]{1,3})?Ti)$",
        "a size such as 512Mi or 2Gi";
    NAME = r"^[a-z0-9]([-a-z0-9]*[a-z0-9])?(\.[a-z0-9]([-a-z0-9]*[a-z0-9])?)*$",
        "a name of lower-case letters, digits, `-` and `.` that starts and ends with a letter or digit";
    LABEL = r"^[a-z0-9]([-a-z0-9]*[a-z0-9])?$",
        "a name of lower-case letters, digits and `-` that starts and ends with a letter or digit";
    LABEL_VALUE = r"^([A-Za-z0-9]([-A-Za-z0-9_.]*[A-Za-z0-9])?)?$",
        "letters, digits, `-`, `_` and `.`, starting and ending with a letter or digit";
    VARIABLE = r"^[A-Za-z_][A-Za-z0-9_]*$",
        "a variable's name";
    ABSOLUTE_PATH = r"^/[^\x00]*$",
        "an absolute path";
    DEVICE = r"^[A-Za-z0-9][-A-Za-z0-9_.:() ]{0,127}$",
        "a device such as emulator-5554, Pixel_8 or iPhone 16";
    HOST = r"^(\*|(\*\.)?[A-Za-z0-9_][-A-Za-z0-9_]{0,62}(\.[A-Za-z0-9_][-A-Za-z0-9_]{0,62})*\.?)$",
        "a host such as api.example.com, *.example.com or *, with no scheme, port or path";
    DEV_DOMAIN = r"^([a-z0-9]([-a-z0-9]{0,61}[a-z0-9])?\.)+(test|localhost)$",
        "a lower-case name that ends in .test or .localhost";
    PACKAGE = r"^[a-z0-9][-a-zA-Z0-9+.:=~/]{0,199}$",
        "a package such as ripgrep or nodejs=20.19.2";
    OCI_REFERENCE = concat!(
            r"^([a-zA-Z0-9][-a-zA-Z0-9.]*(:[0-9]+)?/)?[a-z0-9]+([-._]+[a-z0-9]+)*(/[a-z0-9]+([-._]+[a-z0-9]+)*)*",
            r"(:[A-Za-z0-9_][-A-Za-z0-9_.]{0,127})?(@sha256:[0-9a-f]{64})?$"
        ),
        "an image in a registry, such as ubuntu:24.04 or registry.example/team/image:tag";
}

/// For a type with `FromStr` and `Display`: the conversions that serde needs, and a schema of text in that format.
macro_rules! written_as_text {
    ($name:ident, $format:expr) => {
        impl TryFrom<String> for $name {
            type Error = <Self as std::str::FromStr>::Err;

            fn try_from(text: String) -> Result<Self, Self::Error> {
                text.parse()
            }
        }

        impl From<$name> for String {
            fn from(value: $name) -> Self {
                value.to_string()
            }
        }

        impl schemars::JsonSchema for $name {
            fn schema_name() -> std::borrow::Cow<'static, str> {
                stringify!($name).into()
            }

            fn json_schema(_: &mut schemars::SchemaGenerator) -> schemars::Schema {
                schemars::json_schema!({"type": "string", "pattern": $format.pattern, "maxLength": 40})
            }
        }
    };
}
pub(crate) use written_as_text;

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn no_format_admits_a_flag() {
        for format in ALL {
            assert!(!format.matches("--help"), "{}", format.expected);
        }
    }

    #[test]
    fn an_image_must_be_in_a_registry() {
        for reference in ["ubuntu", "ubuntu:24.04", "localhost:5000/team/app:v1"] {
            assert!(OCI_REFERENCE.matches(reference), "{reference}");
        }
        for reference in ["/tmp/image", "./image", "../image", "oci-archive:/tmp/a.tar", "docker://ubuntu", "a b"] {
            assert!(!OCI_REFERENCE.matches(reference), "{reference}");
        }
    }
}
