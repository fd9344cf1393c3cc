//! The routes that the OpenAPI document describes.

use super::{
    Routes, benchmarks, buffers, custom, download, experiments, kernels, metrics, operations, owners, programs,
    scenarios, system,
};

pub fn routes() -> Routes {
    [
        buffers::routes(),
        download::routes(),
        operations::routes(),
        kernels::routes(),
        kernels::symbol_routes(),
        custom::routes(),
        scenarios::routes(),
        experiments::routes(),
        programs::routes(),
        benchmarks::routes(),
        system::routes(),
        owners::routes(),
        metrics::routes(),
    ]
    .into_iter()
    .fold(Routes::new(), Routes::merge)
}
