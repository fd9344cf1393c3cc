//! The nvcc options that a program may ask for. nvcc passes them through a shell, so each must be known.

use super::names;
use crate::document::excerpt;

const FOR_BOTH: [&str; 5] =
    ["use_fast_math", "extended-lambda", "expt-extended-lambda", "expt-relaxed-constexpr", "restrict"];
const SWITCHES: [&str; 4] = ["fmad", "ftz", "prec-div", "prec-sqrt"];
const STANDARDS: [&str; 4] = ["c++11", "c++14", "c++17", "c++20"];
/// They are on people's usual command lines, and the builds settle these things themselves.
const IGNORED: [&str; 8] =
    ["g", "debug", "lineinfo", "generate-line-info", "m64", "w", "Wall", "Wno-deprecated-gpu-targets"];
const ARCHITECTURES: [&str; 5] = ["arch", "gpu-architecture", "code", "gencode", "generate-code"];

const MAX_BYTES: usize = 200;

#[derive(Debug, Clone, Copy, PartialEq)]
pub enum Applies {
    Both,
    /// The checked library's host code is never optimised, and its kernels always are.
    PlainOnly,
    /// It chooses the device that is emulated, and reaches no compiler as it is.
    Architecture,
    /// It lets kernels launch kernels, and reaches no compiler as it is.
    ChildLaunches,
    Neither,
}

/// Makes one option of a name and the value that follows it, as in `-I include`. Each has its first index.
pub fn joined(options: Vec<String>) -> Vec<(usize, String)> {
    let (mut joined, mut rest) = (Vec::new(), options.into_iter().enumerate());
    while let Some((index, mut option)) = rest.next() {
        let name = option.trim_start_matches('-');
        let is_letter = ["-D", "-U", "-I"].contains(&option.as_str());
        let takes_value =
            ["std", "maxrregcount", "default-stream", "rdc"].contains(&name) || ARCHITECTURES.contains(&name);
        if let Some((_, value)) = (is_letter || takes_value).then(|| rest.next()).flatten() {
            option.extend([if is_letter { "" } else { "=" }, &value]);
        }
        joined.push((index, option));
    }
    joined
}

pub fn check(option: &str) -> Result<Applies, String> {
    classify(option).filter(|_| option.len() <= MAX_BYTES).ok_or_else(|| {
        format!(
            "`{}` is not allowed; the options are -DNAME=VALUE (letters, digits and _.+-), -UNAME, -I of the program's own \
             folders, -std=c++11 to c++20, -O0 to -O3, -G, -arch=sm_NN, -maxrregcount=N, --default-stream=per-thread, --{}, and --{} as \
             =true or =false",
            excerpt(option),
            FOR_BOTH.join(", --"),
            SWITCHES.join(", --")
        )
    })
}

fn classify(option: &str) -> Option<Applies> {
    let is_of = |text: &str, marks: &str| text.chars().all(|c| c.is_ascii_alphanumeric() || marks.contains(c));
    let is_name = |text: &str| text.starts_with(|c: char| c.is_ascii_alphabetic() || c == '_') && is_of(text, "_");
    let both_if = |is_allowed: bool| is_allowed.then_some(Applies::Both);
    let word = option.strip_prefix("--").or(option.strip_prefix('-'))?;
    let (name, value) = word.split_once('=').map_or((word, None), |(name, value)| (name, Some(value)));
    match (option.split_at_checked(2)?, value) {
        (("-D", _), _) => both_if(is_name(&name[1..]) && is_of(value.unwrap_or_default(), "_.+-")),
        (("-U", name), _) => both_if(is_name(name)),
        (("-I", folder), _) => {
            let folder = folder.strip_prefix("./").unwrap_or(folder).trim_end_matches('/');
            both_if(folder == "." || option == "-I./" || (is_of(folder, "_.+-/") && names::check(folder).is_ok()))
        }
        (("-O", "0" | "1" | "2" | "3") | ("-G", ""), _) => Some(Applies::PlainOnly),
        // A library that is not supported is named where the program uses it.
        (("-l", library), None) if is_name(library) => Some(Applies::Neither),
        (_, None) if FOR_BOTH.contains(&name) => Some(Applies::Both),
        (_, None) => IGNORED.contains(&name).then_some(Applies::Neither),
        (_, Some(value)) => match name {
            "std" => both_if(STANDARDS.contains(&value)),
            "default-stream" => both_if(["legacy", "per-thread"].contains(&value)),
            "maxrregcount" => (is_of(value, "") && value.parse::<u8>().is_ok()).then_some(Applies::PlainOnly),
            _ if SWITCHES.contains(&name) => both_if(["true", "false"].contains(&value)),
            "rdc" => Some(if value == "true" { Applies::ChildLaunches } else { Applies::Neither }),
            _ => ARCHITECTURES.contains(&name).then_some(Applies::Architecture),
        },
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn usual_options_are_taken() {
        for (applies, options) in [
            (
                Applies::Both,
                "-DN -DN=-1.5f -UNDEBUG -I. -I./ -I./a/b/ -std=c++17 --std=c++20 -use_fast_math --fmad=false",
            ),
            (Applies::PlainOnly, "-O3 -G --maxrregcount=32"),
            (Applies::Architecture, "-arch=sm_90 -gencode=arch=compute_80,code=sm_80"),
            (Applies::ChildLaunches, "-rdc=true"),
            (Applies::Neither, "-g -lineinfo -lm -rdc=false"),
        ] {
            options.split(' ').for_each(|option| assert_eq!(check(option), Ok(applies), "{option}"));
        }
    }

    #[test]
    fn nothing_reaches_a_shell_or_names_another_file() {
        let options = "-D -D=1 -DA=$(id) -DA=`id` -DA=1,B -DA=\"x\" -DA;b -U -I -I/ -I/etc -I.. -Ia/../.. -Ia,b -o -ox -é \
                       -Xcompiler=-B. --options-file=a -optf @a a.cu -std=c++17;a -include=a -ccbin=sh --run -O9 - --";
        for option in options.split(' ').chain(["", "-DA=1 2", "-DA\n"]) {
            assert!(check(option).unwrap_err().contains("is not allowed"), "{option}");
        }
    }

    #[test]
    fn a_value_may_follow_its_option() {
        let options = ["-I", "a", "-arch", "sm_90", "-O2", "-D"].map(String::from).into();
        let expected = [(0, "-Ia"), (2, "-arch=sm_90"), (4, "-O2"), (5, "-D")].map(|(at, it)| (at, it.to_owned()));
        assert_eq!(joined(options), expected);
    }
}
