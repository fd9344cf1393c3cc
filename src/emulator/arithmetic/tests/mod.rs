//! Holds every supported form to an H100: to a recording of one in CI, and to the card itself where there is one.

mod fixture;
mod forms;
mod hardware;
mod operands;

use std::collections::BTreeMap;

use rayon::prelude::*;

use super::atomic::atomic;
use super::operation::{Literal, decode};
use crate::emulator::lanes::{Register, Row};
use forms::Form;

/// For each form. The recording keeps only the first of them.
const OPERANDS_ON_A_GPU: usize = 1 << 18;

#[test]
fn every_form_matches_the_recorded_h100() {
    let text = std::fs::read_to_string(fixture::PATH).unwrap();
    let recorded: BTreeMap<&str, &str> = text.lines().map(|line| line.split_once(' ').unwrap()).collect();
    let forms = forms::all();
    let check = |batch: &Vec<&Form>| {
        let operands = operands::generate(&batch[0].sources, fixture::OPERANDS);
        let failure = |form: &&Form| match recorded.get(form.name.as_str()) {
            Some(line) => fixture::check(form, &operands, line).err().map(|why| format!("{} {why}", form.name)),
            None => Some(format!("{} is not recorded", form.name)),
        };
        batch.iter().filter_map(failure).collect::<Vec<_>>()
    };
    let failures: Vec<String> = batches(&forms).par_iter().flat_map_iter(check).collect();
    assert!(failures.is_empty(), "{}", failures.join("\n"));
    assert_eq!(forms.len(), recorded.len(), "a form is in two rows, or a recorded one is no longer supported");
}

/// With `GPUMEM_TEST_RECORD_ARITHMETIC=FILE`, it also writes a new recording there.
#[test]
#[cfg_attr(not(has_gpu), ignore = "needs a GPU: set GPUMEM_TEST_BACKEND=cuda")]
fn every_form_matches_the_gpu() {
    let check = |batch: &Vec<&Form>| {
        let operands = operands::generate(&batch[0].sources, OPERANDS_ON_A_GPU);
        let mut checked = Vec::new();
        let run = hardware::run(batch, &operands, |form, outcomes| {
            let ours = form.emulate(&operands);
            let compare = |index: usize| fixture::compare(form, operands[index], ours[index], outcomes[index]).err();
            let failure = (0..operands.len()).find_map(compare).map(|why| format!("{} {why}", form.name));
            checked.push((format!("{} {}\n", form.name, fixture::record(form, outcomes)), failure));
        });
        run.unwrap();
        checked
    };
    let (mut lines, failures): (Vec<_>, Vec<_>) = batches(&forms::all()).par_iter().flat_map_iter(check).unzip();
    if let Some(path) = std::env::var_os("GPUMEM_TEST_RECORD_ARITHMETIC") {
        lines.sort();
        std::fs::write(path, lines.concat()).unwrap();
    }
    let failures: Vec<String> = failures.into_iter().flatten().collect();
    assert!(failures.is_empty(), "{}", failures.join("\n"));
}

#[test]
fn what_is_unknown_is_refused() {
    let refused = [
        "mov.b32",
        "add",
        "add.b32",
        "add.e4m3",
        "add.s32.s32",
        "add.rn.rz.f32",
        "add.sat.u32",
        "add.ftz.f64",
        "mul.s32",
        "max.NaN.f64",
        "cvt.s32.f32",
        "cvt.rzi.f32.s32",
        "cvt.rp.relu.f16.f32",
    ];
    for name in refused {
        let words: Vec<&str> = name.split('.').collect();
        assert!(decode(words[0], &words[1..]).is_none(), "{name}");
    }
    assert!(atomic("inc", "f32", false).is_none());
}

#[test]
fn modifiers_come_in_any_order() {
    let madc = decode("madc", &["cc", "u32", "hi"]).unwrap();
    assert!(madc.reads_carry && madc.writes_carry && madc.has_second());
    assert_eq!(madc.sources, [Literal::Integer; 3]);
}

#[test]
fn each_source_says_how_its_immediate_is_encoded() {
    let sources = |opcode, modifiers: &[&str]| decode(opcode, modifiers).unwrap().sources;
    assert_eq!(sources("cvt", &["rn", "f32", "f64"]), [Literal::F64]);
    assert_eq!(sources("selp", &["f32"]), [Literal::F32, Literal::F32, Literal::Integer]);
    assert_eq!(sources("slct", &["u32", "f32"]), [Literal::Integer, Literal::Integer, Literal::F32]);
}

#[test]
fn only_active_lanes_change() {
    let divide = decode("div", &["u32"]).unwrap();
    let [a, b, to] = [0, 1, 2].map(|row| Register { row, is_wide: false });
    for form in [divide.unvectorised(), divide] {
        let mut rows = [6, 3, 9].map(Row::splat);
        form.bind(to, None, [a, b, a, a]).run(&mut rows, 0x8000_0002);
        assert_eq!(rows[2], Row::from_fn(|lane| if lane == 1 || lane == 31 { 2 } else { 9 }));
    }
}

/// Forms with the same types of sources, which share their operands.
fn batches(forms: &[Form]) -> Vec<Vec<&Form>> {
    let mut batches: Vec<Vec<&Form>> = Vec::new();
    for form in forms {
        match batches.iter_mut().find(|batch| batch[0].sources == form.sources) {
            Some(batch) => batch.push(form),
            None => batches.push(vec![form]),
        }
    }
    batches
}
