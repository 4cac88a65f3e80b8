//! The paths that report usage and settings, under the names and in the forms that the kubelet has.

mod cadvisor;
mod exposition;
mod kubelet;
mod resource;
mod settings;
mod summary;

use std::collections::HashMap;

use async_trait::async_trait;
use coracle_images::Image;
use coracle_runtime::Detail;

use self::exposition::Exposition;
use super::Pods;
use super::query::Query;
use super::reply::{self, Reply};
use crate::context::{Context, blocking};
use crate::eviction::supplies;
use crate::usage::machine::{self, Disks};

#[async_trait]
pub trait Reports: Send + Sync {
    /// `None` if the path is not that of a report.
    async fn serve(&self, pods: &dyn Pods, path: &[&str], query: &Query) -> Option<Reply>;
}

#[async_trait]
impl Reports for Context {
    async fn serve(&self, pods: &dyn Pods, path: &[&str], query: &Query) -> Option<Reply> {
        let sample = |detail| self.meter.sample(self, pods.list(), detail);
        let mut page = Exposition::default();
        match path {
            ["stats", "summary"] => return Some(summarize(self, pods, query.flag("only_cpu_and_memory")).await),
            ["configz"] => {
                let config = self.config.clone();
                let document = blocking(move || settings::document(&config, &supplies(&config).0)).await;
                return Some(reply::json(document.to_string().into()));
            }
            ["metrics"] => kubelet::write(self, &sample(Detail::Counters).await.with_claims(self).await, &mut page),
            ["metrics", "resource"] => resource::write(&sample(Detail::Counters).await, &mut page),
            ["metrics", "cadvisor"] => cadvisor::write(&sample(Detail::Everything).await, &mut page),
            ["metrics", "probes"] => kubelet::write_probes(&self.probe_counts.all(), &mut page),
            _ => return None,
        }
        Some(reply::typed(Exposition::MEDIA_TYPE, reply::whole(page.into_text())))
    }
}

async fn summarize(node: &Context, pods: &dyn Pods, is_brief: bool) -> Reply {
    node.meter.warm_up(node, || pods.list()).await;
    let sample =
        node.meter.sample(node, pods.list(), if is_brief { Detail::Counters } else { Detail::Everything }).await;
    let sample = if is_brief { sample } else { sample.with_claims(node).await };
    let (config, images) = (node.config.clone(), node.images.clone());
    let write = move || {
        let rest = (!is_brief).then(|| summary::Surroundings {
            disks: Disks::read(&config.data_dir),
            image_bytes: total_size(&images.list().unwrap_or_default()),
            interfaces: machine::interfaces(),
            pids: machine::pids(),
        });
        summary::document(&config.name, machine::booted_at(), &sample, rest.as_ref()).to_string()
    };
    reply::json(blocking(write).await.into())
}

/// An image that has several names counts once.
fn total_size(images: &[Image]) -> u64 {
    images.iter().map(|image| (image.id, image.size)).collect::<HashMap<_, _>>().values().sum()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn an_image_with_two_names_takes_its_room_once() {
        let image = |name: &str, size| {
            let mut image = Image::without_layers(name.parse().unwrap(), Default::default());
            (image.id, image.size) = (coracle_images::Digest::of(&[size]), size.into());
            image
        };
        assert_eq!(total_size(&[image("a.test/small:1", 1), image("a.test/big:1", 9), image("a.test/big:2", 9)]), 10);
    }
}
