//! Runs forms on the first GPU. In the kernel of each, every thread loads its `Sources` and stores its `Outcome`.

#![expect(unsafe_code, reason = "launching a kernel is unsafe")]

use cudarc::driver::{CudaContext, DriverError, LaunchConfig, PushKernelArg};
use cudarc::nvrtc::Ptx;

use super::super::operation::Decoded;
use super::super::types::Type;
use super::forms::{Form, Kind, Outcome};
use super::operands::Sources;

/// Gives `visit` each form's outcomes, with the result extended by its type as ours are.
pub fn run(forms: &[&Form], operands: &[Sources], mut visit: impl FnMut(&Form, &[Outcome])) -> Result<(), DriverError> {
    let context = CudaContext::new(0)?;
    let stream = context.new_stream()?;
    let module = context.load_module(Ptx::from_src(module(forms)))?;
    let sources = stream.clone_htod(operands.as_flattened())?;
    let blocks = operands.len() as u32 / BLOCK_THREADS;
    let config = LaunchConfig { grid_dim: (blocks, 1, 1), block_dim: (BLOCK_THREADS, 1, 1), shared_mem_bytes: 0 };
    for (index, form) in forms.iter().enumerate() {
        let function = module.load_function(&format!("form_{index}"))?;
        let mut results = stream.alloc_zeros::<u64>(2 * operands.len())?;
        // SAFETY: the kernel takes these two arrays, and there are no more threads than either has elements.
        unsafe { stream.launch_builder(&function).arg(&sources).arg(&mut results).launch(config) }?;
        let mut words = stream.clone_dtoh(&results)?;
        stream.synchronize()?;
        let outcomes = words.as_chunks_mut().0;
        for [result, _] in outcomes.iter_mut() {
            *result = form.result.extension().apply(*result);
        }
        visit(form, outcomes);
    }
    Ok(())
}

const BLOCK_THREADS: u32 = 256;

/// The kernel of `forms[i]` is `form_i`.
fn module(forms: &[&Form]) -> String {
    let kernels: String = forms.iter().enumerate().map(|(index, form)| kernel(index, form)).collect();
    format!(".version 8.1\n.target sm_90\n.address_size 64\n{kernels}")
}

fn kernel(index: usize, form: &Form) -> String {
    let mut loads = String::new();
    for (position, dtype) in form.sources.iter().enumerate() {
        let (register, offset) = (register_type(*dtype), 8 * position);
        loads += &format!(".reg .{register} %s{position};\n");
        loads += &match dtype {
            Type::Pred => {
                format!("ld.global.b32 %t, [%in+{offset}]; and.b32 %t, %t, 1; setp.ne.b32 %s{position}, %t, 0;\n")
            }
            _ => format!("ld.global.{register} %s{position}, [%in+{offset}];\n"),
        };
    }
    let body = match &form.kind {
        Kind::Arithmetic { decoded, .. } => arithmetic(form, decoded),
        Kind::Atomic { is_shared, .. } => atomic(form, *is_shared),
    };
    let register = register_type(form.result);
    let store = match form.result {
        Type::Pred => "selp.b32 %t, 1, 0, %d; st.global.b32 [%out], %t;".into(),
        _ => format!("st.global.{register} [%out], %d;"),
    };
    format!(
        ".visible .entry form_{index}(.param .u64 sources, .param .u64 outcomes) {{
            .reg .u64 %in, %out, %cell; .reg .b32 %t, %thread, %second; .reg .pred %q; .reg .{register} %d;
            mov.u32 %t, %ctaid.x; mov.u32 %thread, %tid.x; mad.lo.u32 %t, %t, {BLOCK_THREADS}, %thread;
            ld.param.u64 %in, [sources]; mad.wide.u32 %in, %t, 32, %in;
            ld.param.u64 %out, [outcomes]; mad.wide.u32 %out, %t, 16, %out;
            mov.b32 %second, 0;
            {loads}
            {body}
            {store}
            st.global.b32 [%out+8], %second;
        }}\n"
    )
}

fn arithmetic(form: &Form, decoded: &Decoded) -> String {
    let (name, written) = (&form.name, decoded.sources.len());
    let sources = source_list(0..written);
    if name.starts_with("setp") && !name.ends_with("f16") {
        return format!("{name} %d|%q, {sources}; selp.b32 %second, 1, 0, %q;");
    }
    if name.starts_with("lop3") {
        // Its truth table must be an immediate.
        let case = |table| format!("setp.eq.b32 %q, %t, {table}; @%q lop3.b32 %d, %s0, %s1, %s2, {table};\n");
        return format!("and.b32 %t, %s3, 255;\n{}", (0..256).map(case).collect::<String>());
    }
    let mut body = format!("{name} %d, {sources};");
    if decoded.reads_carry {
        body = format!("selp.b32 %t, 1, 0, %s{written}; add.cc.u32 %t, %t, 0xffffffff; {body}");
    }
    if decoded.writes_carry {
        body += " addc.u32 %second, 0, 0;";
    }
    body
}

/// Its result is what the memory then holds.
fn atomic(form: &Form, is_shared: bool) -> String {
    let (name, register, sources) = (&form.name, register_type(form.result), source_list(1..form.sources.len()));
    let (space, find_cell) = if is_shared {
        let cells = format!(".shared .b64 cells[{BLOCK_THREADS}];");
        ("shared", cells + " mov.u64 %cell, cells; mad.wide.u32 %cell, %thread, 8, %cell;")
    } else {
        ("global", "mov.u64 %cell, %out;".into())
    };
    let old = if name.starts_with("atom") { "%d," } else { "" };
    // Where `atom`'s result is unused, ptxas makes it a `red`.
    let use_old = if old.is_empty() { String::new() } else { format!("st.volatile.global.{register} [%out+8], %d;") };
    format!(
        "{find_cell}
        st.volatile.{space}.{register} [%cell], %s0;
        {name} {old} [%cell], {sources};
        {use_old} st.volatile.global.b64 [%out+8], 0;
        ld.volatile.{space}.{register} %d, [%cell];"
    )
}

fn source_list(positions: std::ops::Range<usize>) -> String {
    positions.map(|position| format!("%s{position}")).collect::<Vec<_>>().join(", ")
}

fn register_type(dtype: Type) -> &'static str {
    match dtype.bits() {
        1 => "pred",
        8 | 16 => "b16",
        32 => "b32",
        _ => "b64",
    }
}
