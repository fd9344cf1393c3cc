//! The user's own source: its variables, and launches of its kernels.

use super::expression::{CType, literal};
use super::helpers::Helper;
use super::program::{Program, Variable};
use crate::array::Scalar;
use crate::rules::Type;
use crate::scenario::plan::{Action, Argument, Plan, Pointer, SourceLaunch};

impl<'a> Program<'a> {
    /// Keeps `main` from hiding the source's names, and declares a pointer to each of its variables.
    pub(super) fn adopt_source(&mut self, plan: &'a Plan) {
        let Some(source) = &plan.source else { return };
        for step in &plan.steps {
            if let Action::LaunchSource(launch) = &step.action {
                self.names.reserve(launch.kernel.split(['<', ':']).next().unwrap_or_default());
            }
        }
        source.variables.iter().for_each(|variable| self.names.reserve(&variable.name));
        for variable in &source.variables {
            let identifier = self.names.claim(&format!("{}_address", variable.name));
            self.source_variables.insert(&variable.name, identifier);
        }
    }

    /// Declares the pointer to a variable of the source, the first time that a step uses its name.
    pub(super) fn declare_source_variable(&mut self, name: &str) {
        let Some((&name, identifier)) = self.source_variables.get_key_value(name) else { return };
        let variable = self.variables.entry(name).or_insert_with(|| Variable {
            identifier: identifier.clone(),
            pointee: CType::VOID,
            declared_at: None,
            is_used: true,
        });
        if variable.declared_at.is_none() {
            let identifier = variable.identifier.clone();
            self.assign(name, "nullptr");
            self.main.push(format!("cudaGetSymbolAddress((void **)&{identifier}, {name});"));
        }
    }

    pub(super) fn launch_source(&mut self, launch: &SourceLaunch) {
        let SourceLaunch { kernel, shared_bytes, .. } = launch;
        let stream = self.stream(&launch.stream);
        let arguments: Vec<String> = launch.arguments.iter().map(|it| self.argument(it, stream.as_deref())).collect();
        let extents =
            |[x, y, z]: [u32; 3]| if (y, z) == (1, 1) { x.to_string() } else { format!("dim3({x}, {y}, {z})") };
        let mut shape = vec![extents(launch.grid), extents(launch.block)];
        shape.extend((*shared_bytes > 0 || stream.is_some()).then(|| shared_bytes.to_string()));
        shape.extend(stream);
        if launch.shape().needs_shared_opt_in() {
            self.main.push(format!(
                "cudaFuncSetAttribute({kernel}, cudaFuncAttributeMaxDynamicSharedMemorySize, {shared_bytes});"
            ));
        }
        self.main.push(format!("{kernel}<<<{}>>>({});", shape.join(", "), arguments.join(", ")));
    }

    fn argument(&mut self, argument: &Argument, stream: Option<&str>) -> String {
        match argument {
            Argument::Number { dtype, bits } => literal(Scalar { dtype: *dtype, bits: *bits }),
            Argument::Pointer { pointer, to, .. } => match to.filter(|to| to.size() < 8 && to.size() > 1) {
                Some(to) if pointer.slot().is_none() => self.typed(pointer, CType::of(to)).to_string(),
                _ => {
                    self.helpers.insert(Helper::AnyPointer);
                    format!("Pointer{{{}}}", self.passed_address(pointer, stream))
                }
            },
            Argument::Struct { bytes, fields } => {
                self.helpers.insert(Helper::AnyStruct);
                let mut text = format!("ByValue<{bytes}>()");
                for (offset, field) in fields {
                    let (ctype, value) = match field {
                        Argument::Pointer { pointer, .. } => (CType::POINTER, self.passed_address(pointer, stream)),
                        Argument::Number { dtype, .. } => {
                            (self.uses(CType::of(Type::Number(*dtype))), self.argument(field, stream))
                        }
                        Argument::Struct { .. } => unreachable!("a plan's structs are flat"),
                    };
                    text += &format!(".at<{}>({offset}, {value})", ctype.name);
                }
                text
            }
        }
    }

    fn passed_address(&mut self, pointer: &Pointer, stream: Option<&str>) -> String {
        let Some(slot) = pointer.slot() else { return self.address(pointer).to_string() };
        self.helpers.insert(Helper::Fetch);
        format!("fetch({}, {}) + {}", self.address(&slot), stream.unwrap_or("0"), pointer.offset)
    }
}
