//! Pods that come from files of the node. For them, [`StaticPods`] does what the API does for all others.
//!
//! `manifests` reads the files, and `mirror` shows each pod in the API. Nothing done to a mirror reaches its pod.

mod manifests;
pub mod mirror;

use std::collections::BTreeMap;
use std::convert::Infallible;
use std::fs::DirBuilder;
use std::io;
use std::os::unix::fs::DirBuilderExt;
use std::path::Path;
use std::sync::Arc;

use coracle_api::core::Pod;
use coracle_api::{Object, Revision, Time};
use coracle_client::{Entry, Key};
use coracle_plugins::FolderWatch;
use parking_lot::Mutex;

use self::manifests::Manifests;
use crate::pod_cache::Standing;

const HASH: &str = "kubernetes.io/config.hash";
/// Marks a mirror, with the uid of its pod.
pub const MIRROR: &str = "kubernetes.io/config.mirror";

/// The uids that the API gives have dashes.
pub fn is_static_uid(uid: &str) -> bool {
    !uid.contains('-')
}

/// Anyone can write the annotation, but nobody can choose a uid.
pub fn is_static(pod: &Pod) -> bool {
    let uid = &pod.metadata.uid;
    is_static_uid(uid) && pod.metadata.annotations.get(HASH) == Some(uid)
}

#[derive(Default)]
pub struct StaticPods(Mutex<State>);

type Listener = Box<dyn Fn(&Key) + Send>;

#[derive(Default)]
struct State {
    /// What the files say.
    wanted: BTreeMap<Key, Object>,
    /// A pod stays here until it has stopped, and only then does its successor come.
    present: BTreeMap<Key, Arc<Entry<Standing>>>,
    /// The uids of the pods that are being cleared away. A successor may have the same, and so must wait.
    leaving: BTreeMap<Key, String>,
    revision: Revision,
    listeners: Vec<Listener>,
}

impl StaticPods {
    /// Reads `folder` now, since pods that are not known at the start are cleared away. The future follows its changes.
    pub fn follow(
        self: Arc<Self>,
        folder: &Path,
        node: &str,
    ) -> io::Result<impl Future<Output = io::Result<Infallible>> + use<>> {
        let (mut manifests, mut watch) = (Manifests::new(folder, node), FolderWatch::new()?);
        let mut refresh = move |watch: &FolderWatch| {
            DirBuilder::new().recursive(true).mode(0o700).create(&manifests.folder)?;
            watch.add(&manifests.folder)?;
            manifests.read().map(|pods| self.want(pods))
        };
        refresh(&watch)?;
        Ok(async move {
            loop {
                watch.changed().await?;
                if let Err(error) = refresh(&watch) {
                    tracing::warn!(%error, "cannot read the manifests of static pods");
                }
            }
        })
    }

    fn want(&self, pods: Vec<Object>) {
        let mut state = self.0.lock();
        state.wanted.clear();
        for pod in pods {
            let key = Key::of(&pod);
            if state.wanted.contains_key(&key) {
                tracing::warn!(pod = %key, "several manifests name one static pod, and the first counts");
            }
            state.wanted.entry(key).or_insert(pod);
        }
        state.settle();
    }

    pub fn get(&self, key: &Key) -> Option<Arc<Entry<Standing>>> {
        self.0.lock().present.get(key).cloned()
    }

    pub fn list(&self) -> Vec<Arc<Entry<Standing>>> {
        self.0.lock().present.values().cloned().collect()
    }

    /// Calls `listener` for each pod that there is, and after each change. It must not read the pods.
    pub fn on_change(&self, listener: impl Fn(&Key) + Send + 'static) {
        let mut state = self.0.lock();
        state.present.keys().for_each(&listener);
        state.listeners.push(Box::new(listener));
    }

    /// Takes the status of `pod`, and gives the pod as it is now.
    pub fn report(&self, pod: &Pod) -> Option<Object> {
        let mut state = self.0.lock();
        let stored = state.current(pod)?.object.decode::<Pod>().ok()?;
        Some(state.put(Pod { status: pod.status.clone(), ..stored }))
    }

    /// For a pod that was told to stop and has.
    pub fn remove(&self, pod: &Pod) {
        let mut state = self.0.lock();
        if let Some(key) = state.current(pod).map(|entry| entry.key.clone()) {
            state.present.remove(&key);
            state.listeners.iter().for_each(|listener| listener(&key));
            state.leaving.insert(key, pod.metadata.uid.clone());
        }
    }

    /// Hears that nothing is left of a pod.
    pub fn cleared(&self, uid: &str) {
        let mut state = self.0.lock();
        if state.leaving.extract_if(.., |_, leaving| leaving == uid).count() > 0 {
            state.settle();
        }
    }
}

impl State {
    fn current(&self, pod: &Pod) -> Option<&Arc<Entry<Standing>>> {
        let found = self.present.get(&Key::new(&pod.metadata.namespace, &pod.metadata.name));
        found.filter(|entry| entry.object.meta().uid() == pod.metadata.uid)
    }

    /// Adds the pods that are missing, and tells those to stop that are no longer wanted.
    fn settle(&mut self) {
        let is_free = |key: &Key| !self.present.contains_key(key) && !self.leaving.contains_key(key);
        let missing = self.wanted.iter().filter(|(key, _)| is_free(key));
        let mut changed: Vec<Pod> = missing.filter_map(|(_, pod)| pod.decode().ok()).collect();
        for Entry { key, object, .. } in self.present.values().map(Arc::as_ref) {
            let is_wanted = self.wanted.get(key).is_some_and(|wanted| wanted.meta().uid() == object.meta().uid());
            if !is_wanted && object.meta().deletion_timestamp().is_none() {
                changed.extend(object.decode::<Pod>().map(|mut pod| {
                    pod.metadata.deletion_timestamp = Some(Time::now());
                    pod
                }));
            }
        }
        for pod in changed {
            self.put(pod);
        }
    }

    fn put(&mut self, mut pod: Pod) -> Object {
        self.revision = self.revision.next();
        pod.metadata.resource_version = self.revision.to_string();
        let object = Object::new(&pod);
        let key = Key::of(&object);
        let entry = Entry { key: key.clone(), object: object.clone(), summary: Standing::of(&pod) };
        self.present.insert(key.clone(), Arc::new(entry));
        self.listeners.iter().for_each(|listener| listener(&key));
        object
    }
}
