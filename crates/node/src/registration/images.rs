//! The images that the Node lists, so that the scheduler can prefer it for pods that use them.

use std::cmp::Reverse;
use std::collections::{BTreeMap, BTreeSet};

use coracle_api::core::ContainerImage;
use coracle_images::Image;

/// Every watcher of nodes gets the whole list with each change of the Node.
const MOST_IMAGES: usize = 50;
const MOST_NAMES: usize = 5;

/// The largest ones, each with its names.
pub fn listing(images: &[Image]) -> Vec<ContainerImage> {
    let mut named = BTreeMap::<_, BTreeSet<_>>::new();
    for image in images {
        let names = named.entry((Reverse(image.size), image.id.hex())).or_default();
        names.extend(image.digest.map(|_| image.pinned_name()).into_iter().chain([image.name.to_string()]));
    }
    let entry = |((Reverse(size), _), names): ((Reverse<u64>, _), BTreeSet<_>)| ContainerImage {
        names: names.into_iter().take(MOST_NAMES).collect(),
        size_bytes: size.try_into().unwrap_or(i64::MAX),
    };
    named.into_iter().take(MOST_IMAGES).map(entry).collect()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn an_image_is_listed_once_with_all_its_names_and_the_largest_first() {
        let image = |name: &str, size| {
            let mut image = Image::without_layers(name.parse().unwrap(), Default::default());
            (image.id, image.size) = (coracle_images::Digest::of(&[size]), size.into());
            image
        };
        let listed = listing(&[image("a.test/small:1", 1), image("a.test/big:1", 9), image("a.test/big:2", 9)]);
        let listed: Vec<_> = listed.iter().map(|it| (it.names.join(" "), it.size_bytes)).collect();
        assert_eq!(listed, [("a.test/big:1 a.test/big:2".into(), 9), ("a.test/small:1".into(), 1)]);
    }
}
