//! Runs each target on its seeds, and on changes to them that a seeded generator picks.

use std::{panic, thread, time::Duration};

use coracle_fuzz::{TARGETS, Target};
use coracle_testkit::{isolated_within, soak};
use rand::{RngExt, SeedableRng, rngs::StdRng, seq::IndexedRandom};

/// Replaces a piece of the input. A whole word for a word leaves most inputs well formed, and so gets further.
fn change(input: &mut Vec<u8>, seeds: &[Vec<u8>], dictionary: &[&[u8]], random: &mut StdRng) {
    let piece = |bytes: &[u8], random: &mut StdRng| {
        let at = random.random_range(0..=bytes.len());
        let in_word = |byte: &&u8| byte.is_ascii_alphanumeric();
        match random.random_range(0..4) {
            0 => at..bytes.len().min(at + random.random_range(0..3)),
            _ => {
                at - bytes[..at].iter().rev().take_while(in_word).count()
                    ..at + bytes[at..].iter().take_while(in_word).count()
            }
        }
    };
    let other = seeds.choose(random).expect("a target has seeds");
    let replacement = match random.random_range(0..5) {
        0 => vec![random.random()],
        1 => other[piece(other, random)].to_vec(),
        _ => dictionary.choose(random).expect("a target has words").to_vec(),
    };
    input.splice(piece(input, random), replacement);
}

fn check(target: &Target) {
    let (seeds, dictionary, mut random) = (target.seeds(), target.dictionary(), StdRng::seed_from_u64(1));
    let changed = (0..soak(300, 30_000)).map(|_| {
        let mut input = seeds.choose(&mut random).expect("a target has seeds").clone();
        for _ in 0..random.random_range(1..=2) {
            change(&mut input, &seeds, &dictionary, &mut random);
        }
        input
    });
    for input in seeds.iter().cloned().chain(changed) {
        let holds = panic::catch_unwind(|| (target.check)(&input)).is_ok();
        assert!(holds, "{} fails on {}", target.name, input.escape_ascii());
    }
}

#[test]
fn every_parser_keeps_its_property() {
    thread::scope(|scope| {
        for target in TARGETS.iter().filter(|target| !target.writes_files) {
            scope.spawn(|| check(target));
        }
    });
}

#[test]
fn no_image_reaches_outside_the_store() {
    let deadline = Duration::from_mins(soak(2, 60));
    isolated_within(deadline, |_| TARGETS.iter().filter(|target| target.writes_files).for_each(check));
}
