//! Which architecture a file's kernels are compiled for.
//!
//! The emulator knows all of `sm_75`, and the toolkit's headers compute the same there as anywhere. So that is used
//! unless the user's own code differs for the GPU that is wanted, as under `#if __CUDA_ARCH__ >= 800`. The preprocessor
//! tells whether it does.

use std::collections::BTreeSet;

use super::options::Applies;
use super::outcome::BuildError;
use super::tools::{Tools, both, each, run};
use super::units::Unit;
use super::{Sources, code, names};

pub const EMULATED: u32 = 75;
/// Whose figures the emulated device has when no other is wanted. Every supported toolkit knows it.
pub const H100: u32 = 90;

pub struct Choice {
    pub architecture: u32,
    /// A note, if some of the file's code is for another.
    pub unchecked: Option<String>,
}

/// As in 80 for `sm_80`: the newest that the options name, or else the GPU's.
pub fn wanted(options: &[String], gpu: Option<&str>) -> Option<u32> {
    let named = options.iter().filter(|option| super::options::check(option) == Ok(Applies::Architecture));
    named.flat_map(|option| numbers_in(option)).max().or_else(|| numbers_in(gpu?).next())
}

fn numbers_in(text: &str) -> impl Iterator<Item = u32> {
    let names = code::words(text).filter_map(|word| word.strip_prefix("sm_").or(word.strip_prefix("compute_")));
    names.filter_map(|name| name.trim_end_matches(char::is_alphabetic).parse().ok())
}

pub fn choose(tools: Tools, sources: &Sources, unit: &Unit, wanted: Option<u32>) -> Result<Choice, BuildError> {
    let usual = Choice { architecture: EMULATED, unchecked: None };
    let codes = Vec::from_iter(sources.code().map(|file| code::bare(&file.text)));
    let mentions = |code: &String| {
        code::words(code).any(|word| word.starts_with("__CUDA_ARCH") || word.starts_with("NV_PROVIDES_SM"))
    };
    if unit.ptx().is_none() || wanted == Some(EMULATED) || !codes.iter().any(mentions) {
        return Ok(usual);
    }
    let listed = listed(tools)?;
    let nearest = |wanted| listed.iter().copied().filter(|&it| it <= wanted).max().unwrap_or(EMULATED);
    let others = match wanted {
        Some(wanted) => vec![nearest(wanted)],
        // The newest, and those on either side of each number that could be one, as 800 could.
        None => {
            let numbers = codes.iter().flat_map(|code| code::words(code)).filter_map(|word| word.parse::<u32>().ok());
            let numbers =
                numbers.filter(|number| (760..1300).contains(number) && number % 10 == 0).map(|number| number / 10);
            let around = numbers
                .flat_map(|it| [nearest(it), listed.iter().copied().filter(|&next| next > it).min().unwrap_or(it)]);
            BTreeSet::from_iter(around.chain([u32::MAX]).map(nearest)).into_iter().collect()
        }
    };
    let own_code = |architecture: &u32| own_code(tools, sources, unit, *architecture);
    let others = Vec::from_iter(others.into_iter().filter(|&other| other != EMULATED));
    let (ours, theirs) = both(|| own_code(&EMULATED), || each(&others, &own_code));
    let (ours, theirs) = (ours?, theirs.into_iter().collect::<Result<Vec<_>, _>>()?);
    let mut differences = theirs.iter().flat_map(|theirs| theirs.difference(&ours).chain(ours.difference(theirs)));
    let Some((place, _)) = differences.next() else { return Ok(usual) };
    if wanted.is_some() {
        return Ok(Choice { architecture: others[0], unchecked: None });
    }
    let note = format!(
        "Line {} of {} depends on __CUDA_ARCH__, and only the code for sm_{EMULATED} was checked. Name your GPU with the option -arch=sm_NN.",
        place.1, place.0
    );
    Ok(Choice { unchecked: Some(note), ..usual })
}

/// Those that nvcc can compile for.
pub fn listed(tools: Tools) -> Result<Vec<u32>, BuildError> {
    let mut command = tools.nvcc();
    command.arg("--list-gpu-arch");
    Ok(numbers_in(&run(command)?.log).collect())
}

type Place = (String, u32);

/// The lines of the program's own files as the device's compiler gets them.
fn own_code(
    tools: Tools,
    sources: &Sources,
    unit: &Unit,
    architecture: u32,
) -> Result<BTreeSet<(Place, String)>, BuildError> {
    let path = format!("{}/gpumem-{architecture}.ii", unit.folder);
    let mut command = tools.nvcc();
    command.args(["-E", &format!("-arch=compute_{architecture}"), "-o", &path]);
    unit.add_to(&mut command, Applies::Both);
    // An #error leaves no file, or part of one, and that is a difference too.
    run(command)?;
    let text = std::fs::read(tools.folder.join(path)).unwrap_or_default();
    let (mut lines, mut file, mut number) = (BTreeSet::new(), None, 0);
    for line in String::from_utf8_lossy(&text).lines() {
        // As in `# 12 "main.cu" 2`.
        if let Some((first, rest)) = line.strip_prefix("# ").and_then(|marker| marker.split_once(" \"")) {
            file = rest.split('"').next().and_then(|name| sources.file(&names::normalized(name)));
            number = first.parse().unwrap_or(0);
            continue;
        }
        if let Some(file) = file.filter(|_| !line.trim().is_empty()) {
            lines.insert(((file.name.clone(), number), line.to_owned()));
        }
        number += 1;
    }
    Ok(lines)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_options_come_before_the_gpu() {
        let wanted = |options: &str, gpu| wanted(&Vec::from_iter(options.split(' ').map(String::from)), gpu);
        assert_eq!(wanted("-DA=sm_86", None), None);
        assert_eq!(wanted("-arch=native", Some("sm_90")), Some(90));
        assert_eq!(wanted("-arch=sm_80", Some("sm_90")), Some(80));
        assert_eq!(wanted("-gencode=arch=compute_70,code=sm_70 -gencode=arch=compute_90a,code=sm_90a", None), Some(90));
    }
}
