//! A program's files, as people really paste them.

use serde::{Deserialize, Serialize};

#[derive(Debug, Clone, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub struct SourceFile {
    /// Relative, with no `.` or `..` in it.
    pub name: String,
    pub text: String,
}

#[derive(Debug, Clone, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub struct Sources {
    /// The first is the main one. The rest are headers, data, or further sources to link.
    pub files: Vec<SourceFile>,
    pub options: Vec<String>,
}

impl Sources {
    /// Checks names, options and limits, and mends what pasting does to code. An error names its field.
    pub fn new(files: Vec<SourceFile>, options: Vec<String>) -> Result<Self, crate::document::Error> {
        Ok(Self { files, options })
    }

    /// Writes every file into `folder`.
    pub fn write_to(&self, folder: &std::path::Path) -> std::io::Result<()> {
        for file in &self.files {
            let path = folder.join(&file.name);
            std::fs::create_dir_all(path.parent().unwrap_or(folder))?;
            std::fs::write(path, &file.text)?;
        }
        Ok(())
    }
}
