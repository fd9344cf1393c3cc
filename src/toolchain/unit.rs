//! What there is to compile.

use serde::{Deserialize, Serialize};

/// Everything that decides the result, and so the key of the cache.
#[derive(Debug, Clone, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub struct Unit {
    pub text: String,
    pub options: Vec<String>,
    /// The kernels that steps launch, as C++ names them.
    pub kernels: Vec<String>,
    /// As in `sm_90`.
    pub architecture: String,
}

/// Options that change the code and can name no file.
pub fn check_option(option: &str) -> Result<(), String> {
    const FIXED: [&str; 7] =
        ["--use_fast_math", "--fmad=false", "--ftz=true", "--std=c++14", "--std=c++17", "--std=c++20", "-G"];
    let is_word = |text: &str| {
        !text.is_empty() && text.bytes().all(|byte| byte.is_ascii_alphanumeric() || b"_=.+-".contains(&byte))
    };
    let is_allowed = FIXED.contains(&option)
        || option.strip_prefix("-D").is_some_and(is_word)
        || option.strip_prefix("--maxrregcount=").is_some_and(|count| count.parse::<u8>().is_ok());
    if is_allowed && option.len() <= 128 {
        return Ok(());
    }
    Err(format!(
        "`{}` is not allowed; the options are {}, -DNAME=VALUE and --maxrregcount=N",
        crate::document::excerpt(option),
        FIXED.join(", ")
    ))
}
