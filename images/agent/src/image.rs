//! What a custom image says of its commands: their user, their folder and their variables.

use std::fs;
use std::sync::LazyLock;

use rigs_protocol::image_file;

/// The default images' ordinary user.
const USER: &str = "rig";

pub static IMAGE: LazyLock<Image> = LazyLock::new(Image::read);

pub struct Image {
    pub user: String,
    pub folder: Option<String>,
    pub env: Vec<(String, String)>,
}

impl Image {
    fn read() -> Self {
        let read = |path| fs::read_to_string(path).ok().filter(|text| !text.is_empty());
        let env = read(image_file::ENV).unwrap_or_default();
        let env = env.split('\0').filter_map(|variable| variable.split_once('='));
        Self {
            user: read(image_file::USER).unwrap_or_else(|| USER.to_owned()),
            folder: read(image_file::FOLDER),
            env: env.map(|(name, value)| (name.to_owned(), value.to_owned())).collect(),
        }
    }
}
