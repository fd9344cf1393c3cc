//! Connections: accepting them, limiting them, and draining them at the end.

use std::sync::Arc;
use std::sync::atomic::Ordering::Relaxed;
use std::time::Duration;

use axum::Router;
use hyper::Request;
use hyper::server::conn::http1;
use hyper::service::service_fn;
use hyper_util::rt::{TokioIo, TokioTimer};
use tokio::io::{AsyncReadExt, AsyncWriteExt};
use tokio::net::{TcpListener, TcpStream};
use tokio::time::timeout;
use tower::ServiceExt;

use super::Shared;
use super::connections::{Activity, Connections, Impatient};
use super::router::{refusing_router, router};

/// Leaves time to end the runners within the 10 s that Docker allows before it kills.
const DRAIN: Duration = Duration::from_secs(7);

const REFUSAL_TIMEOUTS: Timeouts = Timeouts { header: Duration::from_secs(1), body: Duration::from_secs(1) };

#[derive(Clone, Copy)]
struct Timeouts {
    header: Duration,
    body: Duration,
}

/// Serves until `stop`, or until the worker fails, which is an error.
pub async fn serve(listener: TcpListener, app: Shared, stop: impl Future<Output = ()>) -> Result<(), String> {
    let routes = router(app.clone());
    let refusal = refusing_router(app.clone());
    let timeouts = Timeouts { header: app.limits.header_timeout, body: app.limits.body_timeout };
    let mut connections = Connections::new(app.limits.max_connections as usize, app.access.users());
    let mut stop = std::pin::pin!(stop);

    let outcome = loop {
        let accepted = tokio::select! {
            () = &mut stop => break Ok(()),
            reason = app.worker.health.failed() => break Err(format!("the GPU worker stopped: {reason}")),
            accepted = listener.accept() => accepted,
        };
        match accepted {
            Ok((stream, _)) if connections.make_room() => {
                let activity = Activity::new();
                connections.add(activity.clone(), tokio::spawn(connection(stream, routes.clone(), timeouts, activity)));
            }
            Ok((stream, _)) => {
                connections.add_refused(tokio::spawn(connection(
                    stream,
                    refusal.clone(),
                    REFUSAL_TIMEOUTS,
                    Activity::new(),
                )));
            }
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
    match connections.close(DRAIN).await {
        0 => {}
        connections => tracing::warn!(connections, "cutting off requests that did not end in time"),
    }
    outcome
}

async fn connection(mut stream: TcpStream, routes: Router, timeouts: Timeouts, activity: Arc<Activity>) {
    let _ = stream.set_nodelay(true);
    {
        let mut builder = http1::Builder::new();
        builder.timer(TokioTimer::new()).header_read_timeout(timeouts.header);
        let answer = |mut request: Request<_>| async {
            request.extensions_mut().insert(activity.clone());
            activity.is_serving.store(true, Relaxed);
            let response = routes.clone().oneshot(request).await;
            activity.is_serving.store(false, Relaxed);
            response
        };
        let socket = TokioIo::new(Impatient::new(&mut stream, timeouts.body, &activity));
        let exchange = builder.serve_connection(socket, service_fn(answer));
        let mut exchange = std::pin::pin!(exchange);
        tokio::select! {
            _ = &mut exchange => {}
            () = activity.asked_to_close.notified() => {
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
        () = activity.asked_to_close.notified() => {}
    }
}
