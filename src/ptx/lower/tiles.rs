//! `ldmatrix` and `wmma`.
//!
//! The first becomes a load of one row by each lane, and `ldmatrix.rows`, which deals those out. The second becomes loads,
//! stores and `mma`. Its fragments are then lists of `mma`'s *tiles*, each of which has 8 *lines* of four lanes: a line
//! of a factor runs along the depth of the product.

use super::operands::{Surroundings, address, registers, vector};
use crate::ptx::syntax::{Instruction, Operand, Space};

const LINES: u32 = 8;
const LINE_LANES: u32 = 4;
/// Of what `ldmatrix` loads.
const LINE_BYTES: u32 = 16;

/// A fragment, as it lies in registers.
struct Fragment {
    /// Each with how many tiles lie before it, across the lines and along them.
    tiles: Vec<[u32; 2]>,
    element_bits: u32,
    /// Of one tile, in one lane.
    elements: u32,
}

/// The shape of a product. `mma` takes 16 lines of its *left* factor and 8 of its right, so a product with only
/// 8 rows is made transposed.
struct Shape {
    left: u32,
    right: u32,
    depth: u32,
    is_transposed: bool,
}

/// Where a fragment lies in memory. `%lowered_stride` has the bytes from one of its rows to the next.
struct Placing<'p> {
    /// With its dot, unless it is generic.
    space: &'p str,
    offset: i64,
    /// If not, its lines are the columns.
    has_lines_as_rows: bool,
}

pub fn load_matrix(written: &Instruction) -> Option<String> {
    let has = |modifier: &str| written.modifiers.contains(&modifier);
    let [to, from] = &written.operands[..] else { return None };
    let (base, offset) = address(from).filter(|_| has("m8n8") && has("b16"))?;
    Some(match Space::among(&written.modifiers) {
        Some(_) => load_rows(&registers(to), &from.to_string(), has("trans")),
        None => {
            let load = load_rows(&registers(to), &format!("[%lowered_shared+{offset}]"), has("trans"));
            format!(".reg .b64 %lowered_shared; cvta.to.shared.u64 %lowered_shared, {base}; {load}")
        }
    })
}

fn load_rows(to: &[String], from: &str, is_transposed: bool) -> String {
    let row = "{%lowered_w0, %lowered_w1, %lowered_w2, %lowered_w3}";
    let guard = match to.len() as u32 * LINES {
        32 => String::new(),
        lanes => format!(
            ".reg .pred %lowered_has; mov.u32 %lowered_w4, %laneid; setp.lt.u32 %lowered_has, %lowered_w4, {lanes}; @%lowered_has"
        ),
    };
    let transposed = if is_transposed { ".trans" } else { "" };
    format!(
        "{{ .reg .b32 %lowered_w<5>; {guard} ld.shared.v4.b32 {row}, {from}; ldmatrix.rows{transposed} {}, {row}; }}",
        vector(to)
    )
}

pub fn warp_matrix(written: &Instruction, surroundings: &Surroundings) -> Option<String> {
    let types = Vec::from_iter(written.modifiers.iter().copied().filter(|it| bits_of(it).is_some()));
    let shape = Shape::among(&written.modifiers)?;
    match (&written.modifiers[..], &written.operands[..]) {
        (["mma", ..], [d, a, b, c]) => multiply(written, &shape, &types, [d, a, b, c].map(registers), surroundings),
        (["load", ..], [held, place, stride @ ..]) | (["store", ..], [place, held, stride @ ..]) => transfer(
            written,
            (&shape, bits_of(types.first()?)?),
            &registers(held),
            (place, stride.first()),
            surroundings,
        ),
        _ => None,
    }
}

fn bits_of(dtype: &str) -> Option<u32> {
    let digits = ["bf", "tf", "f", "s", "u", "b"].iter().find_map(|start| dtype.strip_prefix(start))?;
    digits.parse().ok().filter(|bits| [1, 4, 8, 16, 32, 64].contains(bits))
}

impl Shape {
    fn among(modifiers: &[&str]) -> Option<Self> {
        const KNOWN: [[u32; 3]; 7] =
            [[16, 16, 16], [32, 8, 16], [8, 32, 16], [16, 16, 8], [8, 8, 4], [8, 8, 32], [8, 8, 128]];
        let [m, n, depth] = KNOWN.into_iter().find(|[m, n, k]| modifiers.contains(&&*format!("m{m}n{n}k{k}")))?;
        let is_transposed = m < n;
        let [left, right] = if is_transposed { [n, m] } else { [m, n] };
        Some(Self { left: left / LINES, right: right / LINES, depth, is_transposed })
    }

    fn factor(&self, is_left: bool, element_bits: u32) -> Fragment {
        let elements = (32 / element_bits).max(1);
        let deep = self.depth / (LINE_LANES * elements);
        let tiles = match is_left {
            true => in_pairs(self.left, deep),
            false => (0..self.right).flat_map(|across| (0..deep).map(move |along| [across, along])).collect(),
        };
        Fragment { tiles, element_bits, elements }
    }

    fn sum(&self, element_bits: u32) -> Fragment {
        Fragment { tiles: in_pairs(self.left, self.right), element_bits, elements: 2 }
    }
}

/// The order of tiles for `mma`, which takes two across at a time.
fn in_pairs(across: u32, along: u32) -> Vec<[u32; 2]> {
    let mut tiles = Vec::from_iter((0..across).flat_map(|across| (0..along).map(move |along| [across, along])));
    tiles.sort_by_key(|&[across, along]| (across / 2, along, across));
    tiles
}

impl Fragment {
    fn tile_registers(&self) -> usize {
        if self.elements * self.element_bits <= 32 { 1 } else { self.elements as usize }
    }

    /// Those of the tiles that pass the test.
    fn registers_of(&self, all: &[String], is_wanted: impl Fn([u32; 2]) -> bool) -> String {
        let tiles = self.tiles.iter().zip(all.chunks(self.tile_registers()));
        vector(&Vec::from_iter(tiles.filter(|(tile, _)| is_wanted(**tile)).flat_map(|(_, it)| it.iter().cloned())))
    }
}

fn multiply(
    written: &Instruction,
    shape: &Shape,
    types: &[&str],
    [d, a, b, c]: [Vec<String>; 4],
    surroundings: &Surroundings,
) -> Option<String> {
    let (result, factors, added) = match *types {
        [result, added] => (result, ["f16"; 2], added),
        [result, a, b, added] => (result, if shape.is_transposed { [b, a] } else { [a, b] }, added),
        _ => return None,
    };
    // Where C and D differ, the sum is made of `f32`.
    let (bits, dtype) = (bits_of(factors[0])?, if result == added { result } else { "f32" });
    let (left, right, sum) = (shape.factor(true, bits), shape.factor(false, bits), shape.sum(bits_of(dtype)?));
    let [left_held, right_held] = if shape.is_transposed { [b, a] } else { [a, b] };
    let held = Vec::from_iter((0..sum.tiles.len() * sum.tile_registers()).map(|index| format!("%lowered_s{index}")));
    let mut text = format!(".reg .b{} %lowered_s<8>; .reg .b16 %lowered_h<2>;", bits.max(32));
    let (mut so_far, mut ending) = (c, String::new());
    if added != dtype {
        for (pair, wide) in std::mem::replace(&mut so_far, held.clone()).iter().zip(held.chunks(2)) {
            text += &format!(
                "mov.b32 {{%lowered_h0, %lowered_h1}}, {pair}; cvt.f32.f16 {}, %lowered_h0; cvt.f32.f16 {}, %lowered_h1;",
                wide[0], wide[1]
            );
        }
    }
    for (pair, wide) in d.iter().zip(held.chunks(2)).filter(|_| result != dtype) {
        ending += &format!(
            "cvt.rn.f16.f32 %lowered_h0, {}; cvt.rn.f16.f32 %lowered_h1, {}; mov.b32 {pair}, {{%lowered_h0, %lowered_h1}};",
            wide[0], wide[1]
        );
    }
    // The shapes that every GPU with these types has.
    let across = if ["f16", "f32"].contains(&dtype) { 2 } else { 1 };
    let turns = if (bits == 16 && surroundings.architecture < 80) || factors[0] == "tf32" { 2 } else { 1 };
    let kept = |names: &[&str]| {
        String::from_iter(names.iter().filter(|it| written.modifiers.contains(it)).map(|it| format!(".{it}")))
    };
    let form = format!(
        "mma.sync.aligned.m{}n8k{}.row.col{}.{dtype}.{}.{dtype}{}",
        across * LINES,
        shape.depth / turns,
        kept(&["satfinite", "rz", "rm", "rp"]),
        factors.join("."),
        kept(&["and", "xor", "popc"])
    );
    for turn in 0..turns {
        let to = if turn + 1 == turns && result == dtype { &d } else { &held };
        let is_now = |along| turns == 1 || along == turn;
        for &[down, column] in sum.tiles.iter().step_by(across as usize) {
            let is_summed = |[line, along]: [u32; 2]| line / across == down / across && along == column;
            text += &format!(
                "{form} {}, {}, {}, {};",
                sum.registers_of(to, is_summed),
                left.registers_of(&left_held, |[line, along]| line / across == down / across && is_now(along)),
                right.registers_of(&right_held, |[line, along]| line == column && is_now(along)),
                sum.registers_of(&so_far, is_summed)
            );
        }
        so_far.clone_from(to);
    }
    Some(text + &ending)
}

/// A load or a store. With no `stride`, the rows follow each other.
fn transfer(
    written: &Instruction,
    (shape, bits): (&Shape, u32),
    held: &[String],
    (place, stride): (&Operand, Option<&Operand>),
    surroundings: &Surroundings,
) -> Option<String> {
    let has = |modifier: &str| written.modifiers.contains(&modifier);
    let (fragment, has_lines_as_rows) = match (has("a"), has("b")) {
        (false, false) => (shape.sum(bits), has("row") != shape.is_transposed),
        (is_a, _) => (shape.factor(is_a != shape.is_transposed, bits), has("row") == is_a),
    };
    let ((base, offset), space) = (address(place)?, Space::among(&written.modifiers));
    let [across, along] = fragment.tiles.last()?.map(|last| last + 1);
    let row_elements = if has_lines_as_rows { along * LINE_LANES * fragment.elements } else { across * LINES };
    let stride = stride.map_or(row_elements.to_string(), ToString::to_string);
    let in_bytes = if bits < 8 {
        format!("shr.u32 %lowered_stride, {stride}, {}", (8 / bits).ilog2())
    } else {
        format!("mul.lo.u32 %lowered_stride, {stride}, {}", bits / 8)
    };
    let start = surroundings.copy_address("%lowered_start", base, space == Some(Space::Shared));
    let mut text = format!(
        ".reg .b32 %lowered_stride, %lowered_lane; .reg .b64 %lowered_start;
        {in_bytes}; mov.u32 %lowered_lane, %laneid; {start}"
    );
    let space = space.map(|space| format!(".{space}")).unwrap_or_default();
    let (placing, count) =
        (Placing { space: &space, offset, has_lines_as_rows }, fragment.tiles.len() * fragment.tile_registers());
    let (distinct, repeats) = held.split_at_checked(count).filter(|_| has_lines_as_rows || bits >= 8)?;
    // What is stored rests on what every lane has loaded, so it cannot overtake those loads.
    if has("store") {
        text += "bar.warp.sync -1;";
    }
    // As the assembler has it, so that it needs the same alignment and meets the same bank conflicts.
    text += &match space == ".shared" && bits == 16 && (has("a") || has("b")) {
        true => by_rows(&fragment, &placing, distinct),
        false => by_lanes(&fragment, &placing, distinct, has("store")),
    };
    for (repeat, first) in repeats.iter().zip(distinct.iter().cycle()) {
        text += &format!("mov.b32 {repeat}, {first};");
    }
    Some(text)
}

/// Points `%lowered_own` at the lane's first element. Each of `steps` has the first and the count of some bits of the
/// lane's number, and the rows and the bytes that they count.
fn own_address(steps: &[[u32; 4]]) -> String {
    let (mut text, count) = (
        format!(
            ".reg .b32 %lowered_f<{0}>, %lowered_r<{0}>, %lowered_b<{0}>; .reg .b64 %lowered_own;",
            steps.len() + 1
        ),
        steps.len(),
    );
    text += "mov.u32 %lowered_r0, 0; mov.u32 %lowered_b0, 0;";
    for (index, [first, len, rows, bytes]) in steps.iter().enumerate() {
        text += &format!(
            "bfe.u32 %lowered_f{index}, %lowered_lane, {first}, {len};
            mad.lo.u32 %lowered_r{0}, %lowered_f{index}, {rows}, %lowered_r{index};
            mad.lo.u32 %lowered_b{0}, %lowered_f{index}, {bytes}, %lowered_b{index};",
            index + 1
        );
    }
    text + &format!(
        "mad.lo.u32 %lowered_f{count}, %lowered_r{count}, %lowered_stride, %lowered_b{count};
        mad.wide.u32 %lowered_own, %lowered_f{count}, 1, %lowered_start;"
    )
}

impl Placing<'_> {
    /// The rows and the bytes that lie so many lines across and so many elements along.
    fn distance(&self, lines: u32, elements: u32, bits: u32) -> [u32; 2] {
        if self.has_lines_as_rows { [lines, elements * bits / 8] } else { [elements, lines * bits / 8] }
    }

    /// `access` is given the address at that distance from the lane's own.
    fn at(&self, [rows, bytes]: [u32; 2], access: impl Fn(&str) -> String) -> String {
        let offset = self.offset + i64::from(bytes);
        match rows {
            0 => access(&format!("[%lowered_own+{offset}]")),
            _ => format!(
                "{{ .reg .b64 %lowered_at; mad.wide.u32 %lowered_at, %lowered_stride, {rows}, %lowered_own; {} }}",
                access(&format!("[%lowered_at+{offset}]"))
            ),
        }
    }
}

/// With `ldmatrix`, up to four tiles at a time.
fn by_rows(fragment: &Fragment, placing: &Placing, held: &[String]) -> String {
    let distance = |[across, along]: [u32; 2]| placing.distance(across * LINES, along * LINE_BYTES / 2, 16);
    let further = (0..2).filter_map(|bit| Some((bit, distance(*fragment.tiles.get(1 << bit)?))));
    let steps = [[0, 3, 1, 0]].into_iter().chain(further.map(|(bit, [rows, bytes])| [3 + bit, 1, rows, bytes]));
    let loads = fragment.tiles.chunks(4).zip(held.chunks(4));
    own_address(&Vec::from_iter(steps))
        + &String::from_iter(loads.map(|(tiles, held)| {
            placing.at(distance(tiles[0]), |from| load_rows(held, from, !placing.has_lines_as_rows))
        }))
}

/// Each lane moves its own elements: at once if they are neighbours in memory, and else one by one.
fn by_lanes(fragment: &Fragment, placing: &Placing, held: &[String], is_store: bool) -> String {
    let (bits, elements, space) = (fragment.element_bits, fragment.elements, placing.space);
    let step = |first, len, [rows, bytes]: [u32; 2]| [first, len, rows, bytes];
    let mut text =
        own_address(&[step(0, 2, placing.distance(0, elements, bits)), step(2, 3, placing.distance(1, 0, bits))]);
    for (&[across, along], held) in fragment.tiles.iter().zip(held.chunks(fragment.tile_registers())) {
        let access = |element: u32, form: &str, value: &str| {
            let distance = placing.distance(across * LINES, along * LINE_LANES * elements + element, bits);
            placing.at(distance, |place| match is_store {
                true => format!("st{space}.{form} {place}, {value};"),
                false => format!("ld{space}.{form} {value}, {place};"),
            })
        };
        let singly = |values: &[String]| {
            String::from_iter((0..).zip(values).map(|(element, value)| access(element, &format!("b{bits}"), value)))
        };
        let parts = Vec::from_iter((0..elements).map(|index| format!("%lowered_p{index}")));
        text += &match held {
            [one] if placing.has_lines_as_rows => access(0, &format!("b{}", bits.max(32)), one),
            _ if placing.has_lines_as_rows => access(0, &format!("v2.b{bits}"), &vector(held)),
            _ if bits >= 32 => singly(held),
            _ if is_store => format!(
                "{{ .reg .b{bits} %lowered_p<4>; mov.b32 {}, {}; {} }}",
                vector(&parts),
                held[0],
                singly(&parts)
            ),
            _ => format!(
                "{{ .reg .b{bits} %lowered_p<4>; {} mov.b32 {}, {}; }}",
                singly(&parts),
                held[0],
                vector(&parts)
            ),
        };
    }
    text
}
