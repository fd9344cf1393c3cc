//! The multiplications that ptxas fuses into an addition or a subtraction, which is then rounded only once.
//!
//! The PTX manual allows that wherever neither instruction names a rounding mode. The rule here is what ptxas 13.0
//! does for `sm_90`: it fuses a product if all its uses are such sums in its own basic block. Of two products in one
//! sum it takes the one with fewer uses, or else the first, and then the other is fused nowhere.

use std::collections::HashMap;

use super::builder::{Builder, Symbol};
use super::instructions::{self, BranchTables};
use crate::emulator::program::Op;
use crate::ptx::{Instruction, Operand, Statement, names_in};

/// A sum that is computed as `factors[0] * factors[1] + addend`, perhaps with other signs.
pub struct Fused<'a, 's> {
    factors: &'s [Operand<'a>],
    addend: &'s Operand<'a>,
    is_product_negated: bool,
    is_addend_negated: bool,
}

struct Product<'a, 's> {
    factors: &'s [Operand<'a>],
    uses: Vec<Use>,
}

/// One side of a sum.
struct Use {
    statement: usize,
    is_second: bool,
    is_negated: bool,
}

/// By the number of the sum's statement.
pub fn find<'a, 's>(statements: &'s [Statement<'a>]) -> HashMap<usize, Fused<'a, 's>> {
    let mut mentions: HashMap<&str, Vec<usize>> = HashMap::new();
    for (number, statement) in statements.iter().enumerate() {
        if let Statement::Instruction(instruction) = statement {
            names_in(&instruction.operands, &mut |name| mentions.entry(name).or_default().push(number));
        }
    }
    let mut products = Vec::from_iter((0..statements.len()).filter_map(|at| product_at(statements, &mentions, at)));
    products.sort_by_key(|product| (product.uses.len(), product.uses.iter().all(|it| it.is_second)));
    let mut fused = HashMap::new();
    for Product { factors, uses } in products {
        if uses.iter().any(|it| fused.contains_key(&it.statement)) {
            continue;
        }
        for Use { statement, is_second, is_negated } in uses {
            let Statement::Instruction(sum) = &statements[statement] else { continue };
            let subtracts = sum.opcode == "sub";
            let addend = &sum.operands[if is_second { 1 } else { 2 }];
            let is_product_negated = is_negated != (subtracts && is_second);
            fused.insert(
                statement,
                Fused { factors, addend, is_product_negated, is_addend_negated: subtracts && !is_second },
            );
        }
    }
    fused
}

impl<'a> Fused<'a, '_> {
    /// `sum` as an `fma`, after whatever negates its operands into these two registers.
    pub fn instructions(&self, sum: &Instruction<'a>, [factor, addend]: [&'a str; 2]) -> Vec<Instruction<'a>> {
        let like_sum = |opcode, modifiers, operands| Instruction { opcode, modifiers, operands, ..sum.clone() };
        let mut instructions = Vec::new();
        let mut signed = |name: &'a str, operand: &Operand<'a>, is_negated: bool| {
            if !is_negated {
                return operand.clone();
            }
            let dtype = Vec::from_iter(sum.modifiers.last().copied());
            instructions.push(like_sum("neg", dtype, vec![Operand::Name(name, 0), operand.clone()]));
            Operand::Name(name, 0)
        };
        let factor = signed(factor, &self.factors[0], self.is_product_negated);
        let addend = signed(addend, self.addend, self.is_addend_negated);
        let operands = vec![sum.operands[0].clone(), factor, self.factors[1].clone(), addend];
        instructions.push(like_sum("fma", [&["rn"], &sum.modifiers[..]].concat(), operands));
        instructions
    }
}

/// Decodes `sum` as an `fma`.
pub fn decode<'a>(builder: &mut Builder<'a, '_>, sum: &Instruction<'a>, fused: &Fused<'a, '_>) {
    // No name in PTX has a space.
    let names = ["fused factor", "fused addend"];
    for name in names {
        let register = builder.temporary(sum.modifiers.contains(&"f64"));
        builder.define(name, Symbol::Register(register));
    }
    fused.instructions(sum, names).iter().for_each(|it| instructions::decode(builder, it, &BranchTables::new()));
    // Another version of ptxas may choose otherwise.
    if let Some(Op::Compute(compute)) = builder.code.last_mut().map(|instruction| &mut instruction.op) {
        compute.operation.is_inexact = true;
    }
}

/// `None` unless the statement is a multiplication that can be fused into all its uses.
fn product_at<'a, 's>(
    statements: &'s [Statement<'a>],
    mentions: &HashMap<&str, Vec<usize>>,
    at: usize,
) -> Option<Product<'a, 's>> {
    let instruction =
        |number: usize| if let Statement::Instruction(it) = &statements[number] { Some(it) } else { None };
    let product = instruction(at).filter(|it| it.opcode == "mul" && it.guard.is_none())?;
    let ([Operand::Name(result, 0), factors @ ..], ["f32" | "f64"] | ["ftz", "f32"]) =
        (&product.operands[..], &product.modifiers[..])
    else {
        return None;
    };
    let (mut uses, mut values) = (Vec::new(), vec![(*result, at, false)]);
    while let Some((name, defined_at, is_negated)) = values.pop() {
        for &statement in mentions[name].iter().filter(|&&statement| statement != defined_at) {
            let user =
                instruction(statement).filter(|it| statement > defined_at && it.modifiers == product.modifiers)?;
            let is_it = |operand: &Operand| *operand == Operand::Name(name, 0);
            match (user.opcode, &user.operands[..]) {
                ("neg", [Operand::Name(negative, 0), from]) if is_it(from) && *negative != name && !is_negated => {
                    values.push((negative, statement, true));
                }
                ("add" | "sub", [to, first, second]) if !is_it(to) && is_it(first) != is_it(second) => {
                    uses.push(Use { statement, is_second: is_it(second), is_negated });
                }
                _ => return None,
            }
        }
    }
    let ends_fusion = |statement: &Statement| match statement {
        Statement::Label(_) => true,
        Statement::Instruction(it) => {
            let mut overwrites_factor = false;
            names_in(&it.operands[..it.operands.len().min(1)], &mut |name| {
                overwrites_factor |= factors.contains(&Operand::Name(name, 0))
            });
            overwrites_factor || ["bra", "brx", "call", "ret"].contains(&it.opcode)
        }
        _ => false,
    };
    let last_use = uses.iter().map(|it| it.statement).max()?;
    (factors.len() == 2 && !statements[at..last_use].iter().any(ends_fusion)).then_some(Product { factors, uses })
}
