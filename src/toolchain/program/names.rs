//! What a program's files may be called, and what a name says of its file.

use crate::document::excerpt;

/// Begins the name of all that a build makes.
const RESERVED: &str = "gpumem-";
const MAX_BYTES: usize = 200;

pub const SOURCES: [&str; 5] = ["cu", "cpp", "cc", "cxx", "c"];
pub const HEADERS: [&str; 9] = ["cuh", "h", "hpp", "hh", "hxx", "inl", "inc", "ipp", "tpp"];

/// nvcc puts names into shell commands and comma-separated lists, so few marks are safe.
pub fn check(name: &str) -> Result<(), String> {
    let why = if name.is_empty() || name.len() > MAX_BYTES {
        format!("a name has from 1 to {MAX_BYTES} bytes")
    } else if !name.chars().all(|c| c.is_alphanumeric() || " _.+-()/".contains(c)) {
        "use only letters, digits, spaces and _.+-()/".into()
    } else if name.split('/').any(|part| part.is_empty() || part.starts_with(['.', '-', ' '])) {
        "it must be a relative path, and no part of it may start with a dot, a dash or a space".into()
    } else if name.starts_with(RESERVED) {
        format!("names that start with `{RESERVED}` are kept for the build's own files")
    } else {
        return Ok(());
    };
    Err(format!("`{}` cannot be a file's name: {why}", excerpt(name)))
}

/// No tool ever sees the name of a data file, so it only has to stay inside the program's folder.
pub fn check_data(name: &str) -> Result<(), String> {
    let why = if name.is_empty() || name.len() > MAX_BYTES {
        format!("a name has from 1 to {MAX_BYTES} bytes")
    } else if name.contains(char::is_control) {
        "it holds a control character".into()
    } else if name.split('/').any(|part| matches!(part, "" | "." | "..")) {
        "it must be a relative path, with no `.` or `..` in it".into()
    } else {
        return Ok(());
    };
    Err(format!("`{}` cannot be a file's name: {why}", excerpt(name)))
}

pub fn last_part(name: &str) -> &str {
    name.rsplit('/').next().unwrap_or(name)
}

pub fn extension(name: &str) -> &str {
    last_part(name).rsplit_once('.').map_or("", |(_, extension)| extension)
}

pub fn is_source(name: &str) -> bool {
    SOURCES.contains(&extension(name))
}

pub fn is_header(name: &str) -> bool {
    HEADERS.contains(&extension(name))
}

pub fn is_code(name: &str) -> bool {
    is_source(name) || is_header(name)
}

/// With each `.` and `..` worked out.
pub fn normalized(path: &str) -> String {
    let mut parts = Vec::new();
    for part in path.split('/').filter(|part| *part != ".") {
        if part != ".." || parts.pop_if(|last| *last != "..").is_none() {
            parts.push(part);
        }
    }
    parts.join("/")
}
