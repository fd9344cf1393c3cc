//! A plan as a CUDA C++ program.

pub fn to_cuda(plan: &super::plan::Plan) -> String {
    format!("{plan:?}")
}
