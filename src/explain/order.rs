//! The words for work that is not waited for.

use super::finding::Words;
use super::names::{Scene, doing, verb};
use crate::rules::{Access, Agent, AllocationId, Intent, Pointer, Site, Ticket, Waiter};

pub fn unordered(scene: Scene, access: &Access, with: Ticket, theirs: Intent) -> Words {
    let (still, effect) = match (access.intent, theirs) {
        (Intent::Read, _) if access.agent == Agent::Host => ("writing", "It usually gets the old values"),
        (Intent::Read, _) => ("writing", "It may get the old values or the new"),
        (_, Intent::Read) => (
            "reading",
            scene.either("That step may get the old values or the new", "That work may get the old values or the new"),
        ),
        _ => ("writing", "Either value may be the one that stays"),
    };
    let why = match access.agent {
        Agent::Host => "Launches and asynchronous copies return before they have run.",
        Agent::Kernel | Agent::Driver => "Nothing makes the one wait for the other.",
    };
    let message = format!(
        "{} `{}` while {}, on {}, may still be {still} it. {why} {effect}, with no error.",
        doing(access),
        scene.text(access.pointer),
        scene.site(with.queued_at),
        scene.stream(with.stream)
    );
    Words::new(message, wait_first(scene, access.agent, with))
}

pub fn ordered_by_habit(scene: Scene, access: &Access, with: Ticket, theirs: Intent, wait: (Site, Waiter)) -> Words {
    let message = format!(
        "{} `{}`, which {} {} on {}. {}",
        doing(access),
        scene.text(access.pointer),
        scene.site(with.queued_at),
        verb(theirs),
        scene.stream(with.stream),
        habit(scene, wait)
    );
    Words::new(message, wait_first(scene, access.agent, with))
}

fn habit(scene: Scene, (at, waiter): (Site, Waiter)) -> String {
    let promise = match waiter {
        Waiter::Copy { is_async: true, .. } => "an async copy to pageable memory waits",
        Waiter::Copy { is_async: false, .. } => "a copy from pageable memory has arrived when it returns",
        Waiter::Memset(_) => "a memset of managed memory waits",
        Waiter::Free => "a free waits for other work",
        Waiter::Unregister => "unregistering waits",
        Waiter::HeapCall | Waiter::DeviceSync | Waiter::DefaultStreamSync | Waiter::StreamSync => "it waits for that",
    };
    let reason = if waiter.is_small_upload() { "uploads little" } else { "waits" };
    format!("That usually works, because {} {reason}, but CUDA does not promise that {promise}.", scene.site(at))
}

fn wait_first(scene: Scene, agent: Agent, work: Ticket) -> String {
    match agent {
        Agent::Host => format!(
            "Wait for {} first, with {}.",
            scene.site(work.queued_at),
            scene.either(
                "a `sync` (cudaDeviceSynchronize or cudaStreamSynchronize)",
                "cudaDeviceSynchronize or cudaStreamSynchronize"
            )
        ),
        Agent::Kernel | Agent::Driver => {
            let wait = scene.either("`sync`", "use an event to wait for");
            format!("Queue both on the same stream, or {wait} {} first.", scene.stream(work.stream))
        }
    }
}

pub fn managed_while_busy(scene: Scene, access: &Access) -> Words {
    let text = scene.text(access.pointer);
    Words::new(
        format!(
            "{} the managed memory `{text}` while the GPU may be busy. This device lacks concurrent managed access, so that crashes even if no kernel uses `{text}`.",
            doing(access)
        ),
        scene.either("Add a `sync` (cudaDeviceSynchronize) before this step.", "Call cudaDeviceSynchronize first."),
    )
}

pub fn early_upload(scene: Scene, from: Pointer, writer: Ticket) -> Words {
    let message = format!(
        "This upload reads `{}`, which {} writes on {}. The default stream's ordering should cover that, but drivers have been seen to read a small pinned source as soon as the copy is queued, and send the old values.",
        scene.text(from),
        scene.site(writer.queued_at),
        scene.stream(writer.stream)
    );
    Words::new(message, wait_first(scene, Agent::Driver, writer))
}

pub fn host_free_in_use(scene: Scene, id: AllocationId, user: Ticket, waited: Option<(Site, Waiter)>) -> Words {
    let (name, user) = (scene.name(id), scene.site(user.queued_at));
    let message = match waited {
        Some(wait) => format!("The host frees `{name}`, which {user} uses. {}", habit(scene, wait)),
        None => format!(
            "The host frees `{name}` while {user} may still be using it. Unlike cudaFree, free does not wait for the GPU."
        ),
    };
    Words::new(message, scene.either("Add a `sync` before the free.", "Call cudaDeviceSynchronize before the free."))
}

pub fn unregister_in_use(scene: Scene, pointer: Pointer, user: Ticket) -> Words {
    Words::new(
        format!(
            "`{}` is unregistered while {} may still be using it. Drivers usually wait here, but CUDA does not promise to.",
            scene.text(pointer),
            scene.site(user.queued_at)
        ),
        scene.either("Add a `sync` before this step.", "Call cudaDeviceSynchronize first."),
    )
}
