//! One compile: what NVRTC is given, and what is made of its answer.

use super::headers::HEADERS;
use super::log::{self, FILE_NAME};
use super::nvrtc::Output;
use super::{Compiled, Diagnostic, Kernel, Nvrtc, Rejection, Unit, limits, ptx, signature};

const MOST_DIAGNOSTICS: usize = 20;

impl Nvrtc {
    pub fn compile(&self, unit: &Unit) -> Result<Compiled, Rejection> {
        let output = self.compile_with(unit, &unit.kernels);
        let mut diagnostics = limits::check(&output, source(unit));
        diagnostics.extend(log::diagnostics(&output.log, source(unit)));
        let is_sound = output.status == 0 && !diagnostics.iter().any(Diagnostic::is_error);
        if !is_sound {
            return Err(self.reject(unit, &output, diagnostics));
        }
        diagnostics.truncate(MOST_DIAGNOSTICS);
        let resources = log::resources(&output.log);
        let kernel = |(name, lowered): (&String, &[String])| {
            let resources = resources.get(&lowered[0]).cloned().unwrap_or_default();
            let parameters = signature::decode(&lowered[1]);
            (name.clone(), Kernel { lowered_name: lowered[0].clone(), parameters, resources })
        };
        Ok(Compiled {
            compiler: self.name(),
            warnings: diagnostics,
            kernels: unit.kernels.iter().zip(output.lowered_names.chunks(2)).map(kernel).collect(),
            variables: ptx::variables(&output.ptx),
            cubin: output.cubin,
        })
    }

    fn compile_with(&self, unit: &Unit, kernels: &[String]) -> Output {
        let names: Vec<String> = kernels.iter().flat_map(|kernel| [kernel.clone(), signature::probe(kernel)]).collect();
        let mut options = vec![format!("--gpu-architecture={}", unit.architecture), "--ptxas-options=-v".into()];
        options.extend(unit.options.iter().cloned());
        let headers: Vec<(&str, &str)> =
            HEADERS.iter().flat_map(|(names, text)| names.split(' ').map(|name| (name, *text))).collect();
        let text = format!("{}\n#line 1 \"{FILE_NAME}\"\n{}\n", signature::PRELUDE, source(unit));
        self.run(&text, &headers, &names, &options)
    }

    fn reject(&self, unit: &Unit, output: &Output, mut diagnostics: Vec<Diagnostic>) -> Rejection {
        let is_placed = diagnostics.iter().any(|diagnostic| diagnostic.is_error() && diagnostic.line.is_some());
        // A bad kernel name is reported against NVRTC's own text, so the culprit is found by trying each alone.
        if !is_placed && output.ptx.is_empty() && !unit.kernels.is_empty() {
            let alone = self.compile_with(unit, &[]);
            let is_bad = |kernel: &&String| self.compile_with(unit, std::slice::from_ref(kernel)).status != 0;
            if alone.status != 0 {
                diagnostics = limits::check(&alone, source(unit));
                diagnostics.extend(log::diagnostics(&alone.log, source(unit)));
            } else if let Some(kernel) = unit.kernels.iter().find(is_bad) {
                return Rejection::UnknownKernel(kernel.clone());
            }
        }
        if !diagnostics.iter().any(Diagnostic::is_error) {
            let message = format!("{} failed with status {}, and gave no reason", self.name(), output.status);
            diagnostics.push(Diagnostic::new("error", message, None, ""));
        }
        // So that many warnings cannot crowd out the error.
        diagnostics.sort_by_key(|diagnostic| !diagnostic.is_error());
        diagnostics.truncate(MOST_DIAGNOSTICS);
        Rejection::Errors(diagnostics)
    }
}

fn source(unit: &Unit) -> &str {
    unit.text.trim_start_matches('\u{feff}')
}
