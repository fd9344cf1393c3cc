//! Connections: accepting them, limiting them, and draining them at the end.

use std::time::Duration;

use axum::Router;
use hyper::server::conn::http1;
use hyper_util::rt::{TokioIo, TokioTimer};
use hyper_util::service::TowerToHyperService;
use tokio::io::{AsyncReadExt, AsyncWriteExt};
use tokio::net::{TcpListener, TcpStream};
use tokio::sync::watch;
use tokio::task::JoinSet;
use tokio::time::timeout;

use super::Shared;
use super::router::{refusing_router, router};
use super::stall::Impatient;

/// Leaves time to end the runners within the 10 s that Docker allows before it kills.
const DRAIN: Duration = Duration::from_secs(7);
/// Connections over the limit that are told so. Beyond these, they are closed unanswered.
const MOST_REFUSALS: usize = 256;

const REFUSAL_TIMEOUTS: Timeouts = Timeouts { header: Duration::from_secs(1), body: Duration::from_secs(1) };

#[derive(Clone, Copy)]
struct Timeouts {
    header: Duration,
    body: Duration,
}

/// Serves until `stop`, or until the worker fails, which is an error.
pub async fn serve(listener: TcpListener, app: Shared, stop: impl Future<Output = ()>) -> Result<(), String> {
    let routes = router(app.clone());
    let most = app.limits.max_connections;
    let refusal = refusing_router(app.clone());
    let timeouts = Timeouts { header: app.limits.header_timeout, body: app.limits.body_timeout };
    let (closing, closed) = watch::channel(false);
    let (mut served, mut refused) = (JoinSet::new(), JoinSet::new());
    let mut stop = std::pin::pin!(stop);

    let outcome = loop {
        let accepted = tokio::select! {
            () = &mut stop => break Ok(()),
            reason = app.worker.health.failed() => break Err(format!("the GPU worker stopped: {reason}")),
            accepted = listener.accept() => accepted,
        };
        while served.try_join_next().or_else(|| refused.try_join_next()).is_some() {}
        match accepted {
            Ok((stream, _)) if served.len() < most as usize => {
                served.spawn(connection(stream, routes.clone(), timeouts, closed.clone()));
            }
            Ok((stream, _)) if refused.len() < MOST_REFUSALS => {
                refused.spawn(connection(stream, refusal.clone(), REFUSAL_TIMEOUTS, closed.clone()));
            }
            Ok(_) => {}
            Err(error) => {
                // Usually no file descriptor is free. Retrying at once would spin.
                tracing::warn!(%error, "could not accept a connection");
                tokio::time::sleep(Duration::from_millis(50)).await;
            }
        }
    };

    tracing::info!("shutting down");
    drop(listener);
    app.service.jobs.cancel_all();
    closing.send_replace(true);
    if timeout(DRAIN, async { while served.join_next().await.is_some() {} }).await.is_err() {
        tracing::warn!(connections = served.len(), "cutting off requests that did not end in time");
    }
    outcome
}

async fn connection(mut stream: TcpStream, routes: Router, timeouts: Timeouts, mut closed: watch::Receiver<bool>) {
    let _ = stream.set_nodelay(true);
    {
        let mut builder = http1::Builder::new();
        builder.timer(TokioTimer::new()).header_read_timeout(timeouts.header);
        let exchange = builder.serve_connection(
            TokioIo::new(Impatient::new(&mut stream, timeouts.body)),
            TowerToHyperService::new(routes),
        );
        let mut exchange = std::pin::pin!(exchange);
        tokio::select! {
            _ = &mut exchange => {}
            _ = closed.changed() => {
                exchange.as_mut().graceful_shutdown();
                let _ = exchange.await;
                return;
            }
        }
    }
    // Closing with unread input resets the connection, and a client that is still sending would lose the refusal.
    let _ = stream.shutdown().await;
    let mut discarded = vec![0; 64 << 10];
    let drain =
        async { while matches!(timeout(Duration::from_secs(2), stream.read(&mut discarded)).await, Ok(Ok(1..))) {} };
    tokio::select! {
        _ = timeout(timeouts.body, drain) => {}
        _ = closed.changed() => {}
    }
}
