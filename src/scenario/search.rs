//! Finds experiments by a learner's own words. It ranks them by BM25F (Robertson and Zaragoza, 2009) over Snowball's stems:
//! a word counts for more the fewer experiments have it, and in a symptom for more than in the code.

use std::collections::{BTreeSet, HashMap};

use rust_stemmers::{Algorithm, Stemmer};

/// How soon more mentions of a word stop counting, and how far a long field's words count for less.
const SATURATION: f32 = 1.2;
const LENGTH_EFFECT: f32 = 0.5;
/// An experiment is listed if it has this share of the best one's score.
const NEAR_BEST: f32 = 0.5;

const MAX_QUERY_BYTES: usize = 2000;

/// Words that say nothing of a mistake, as in "why is my kernel so slow".
const FILLER: &str = "a about after all am an and any are as at be been but by can code come cuda did do does each every expect for from \
    get give got gpu had has have how i if in instead into is it its just keep kernel me much my not of on one or output program s so some \
    than that the then there this to very was what when where which while why will with forgot forget";

/// What learners say, and what the experiments call it.
const OTHER_WORDS: [(&str, &str); 22] = [
    ("segfault, seg fault, segv, core dump, access violation", "segmentation fault"),
    (
        "junk, nonsense, rubbish, weird, random number, random value, uninitialized, uninitialised, initialize, huge number",
        "garbage",
    ),
    ("not a number, inf", "NaN"),
    (
        "vary, nondeterministic, deterministic, flaky, inconsistent, randomly, sometimes, race, each time, every time",
        "differs run",
    ),
    ("freeze, frozen, stuck, deadlock, forever, never end, never finish, never return", "hang"),
    ("incorrect, mismatch, not match, bad answer, bad value, wrong answer, wrong value", "wrong result"),
    ("slower, slowest, performance, bandwidth, speed, speedup, faster, too long, coalesce, optimize", "slow"),
    ("out of memory, oom, memory allocation", "leak"),
    ("memcpy", "copy"),
    ("nothing, no effect, not change, never change, not update, not run, same as before, stay the same", "unchanged"),
    ("synchronize, synchronise, sync, synchronization, stale", "wait old value"),
    ("syncthreads", "barrier"),
    ("0", "zeros"),
    ("sizeof", "bytes elements"),
    ("dangling", "freed"),
    ("unaligned, alignment", "misaligned"),
    ("return an error, failure", "fails"),
    ("laptop, cluster, server, other gpu, another gpu", "another machine"),
    ("shuffle", "shfl warp"),
    ("aos, soa", "structs"),
    ("with printf, add a printf, cuda gdb", "debugger"),
    ("out of bounds, out of range, overflow, past the end, off by one, corrupt", "overrun bounds"),
];

/// What is searched of one experiment.
pub struct Entry<'a> {
    pub symptoms: &'a [String],
    /// Its name, title and topic.
    pub headings: String,
    pub question: &'a str,
    pub explanation: &'a str,
    pub code: String,
}

#[derive(Clone)]
pub struct Index {
    /// For each experiment, how much it mentions each stem.
    mentions: Vec<HashMap<String, f32>>,
    /// The stems of each of its symptoms.
    symptoms: Vec<Vec<Vec<String>>>,
}

impl Index {
    pub fn new(experiments: &[Entry]) -> Self {
        let mut mentions = vec![HashMap::new(); experiments.len()];
        let mut add_field = |weight: f32, text_of: fn(&Entry) -> String| {
            let terms = |text: String| Vec::from_iter(stems(&text).into_iter().chain(names(&text)));
            let texts = Vec::from_iter(experiments.iter().map(|experiment| terms(text_of(experiment))));
            let usual_len = texts.iter().map(Vec::len).sum::<usize>().max(1) as f32 / texts.len() as f32;
            for (text, mentions) in texts.into_iter().zip(&mut mentions) {
                let each = weight / (1.0 - LENGTH_EFFECT + LENGTH_EFFECT * text.len() as f32 / usual_len);
                for stem in text {
                    *mentions.entry(stem).or_default() += each;
                }
            }
        };
        add_field(6.0, |it| it.symptoms.join(" "));
        add_field(2.0, |it| it.headings.clone());
        add_field(1.0, |it| it.question.into());
        add_field(0.7, |it| it.explanation.into());
        add_field(0.3, |it| it.code.clone());
        let symptoms = experiments.iter().map(|it| it.symptoms.iter().map(|symptom| stems(symptom)).collect());
        Self { mentions, symptoms: symptoms.collect() }
    }

    /// The positions of those with that very symptom, or else of the nearest, best first. With no telling word, of all.
    pub fn search(&self, query: &str) -> Vec<usize> {
        let query = &query[..query.floor_char_boundary(MAX_QUERY_BYTES)];
        let (said, all) = (stems(query), 0..self.mentions.len());
        if !said.is_empty() && self.symptoms.iter().any(|symptoms| symptoms.contains(&said)) {
            return all.filter(|&it| self.symptoms[it].iter().any(|symptom| has_phrase(symptom, &said))).collect();
        }
        let is_said = |phrases: &str| phrases.split(',').any(|phrase| has_phrase(&said, &stems(phrase)));
        let meant = OTHER_WORDS.iter().filter(|(phrases, _)| is_said(phrases)).flat_map(|(_, words)| stems(words));
        let filler = stems(FILLER);
        let terms = meant.chain(said.iter().cloned()).chain(names(query));
        let mut wanted = BTreeSet::from_iter(terms.filter(|term| !filler.contains(term)));
        // The last word may still be being typed.
        let known = || self.mentions.iter().flat_map(HashMap::keys);
        if let Some(start) = said.last().filter(|&last| wanted.contains(last) && known().all(|stem| stem != last)) {
            wanted.extend(known().filter(|stem| stem.starts_with(start)).cloned());
        }
        if wanted.is_empty() {
            return all.collect();
        }
        let mut scores = Vec::from_iter(all.map(|position| (position, 0.0)));
        for stem in &wanted {
            let having = self.mentions.iter().filter(|mentions| mentions.contains_key(stem)).count() as f32;
            let rarity = (1.0 + (self.mentions.len() as f32 - having + 0.5) / (having + 0.5)).ln();
            for ((_, score), mentions) in scores.iter_mut().zip(&self.mentions) {
                *score += mentions.get(stem).map_or(0.0, |amount| rarity * amount / (SATURATION + amount));
            }
        }
        scores.sort_by(|(_, one), (_, other)| f32::total_cmp(other, one));
        let near = scores.iter().take_while(|(_, score)| *score > 0.0 && *score >= NEAR_BEST * scores[0].1);
        near.map(|(position, _)| *position).collect()
    }
}

fn has_phrase(text: &[String], phrase: &[String]) -> bool {
    text.windows(phrase.len()).any(|words| words == phrase)
}

/// Those that `stems` takes apart, such as `cudaFreeHost`. Whole, one says more than its parts do.
fn names(text: &str) -> impl Iterator<Item = String> {
    let is_name = |word: &&str| word.starts_with(char::is_lowercase) && word.contains(char::is_uppercase);
    text.split(|it: char| !it.is_alphanumeric()).filter(is_name).map(str::to_lowercase)
}

/// `cudaErrorIllegalAddress` is four words, and is found by any of them. `NaN` and `cuBLAS` are one each.
fn stems(text: &str) -> Vec<String> {
    let (mut spaced, mut lowercase_run) = (String::new(), 0);
    for letter in text.replace("n't", " not").replace("n’t", " not").chars() {
        if letter.is_uppercase() && lowercase_run > 2 {
            spaced.push(' ');
        }
        lowercase_run = if letter.is_lowercase() { lowercase_run + 1 } else { 0 };
        spaced.extend(letter.to_lowercase());
    }
    let (stemmer, words) = (Stemmer::create(Algorithm::English), spaced.split(|it: char| !it.is_alphanumeric()));
    words.filter(|word| !word.is_empty()).map(|word| stemmer.stem(word).into_owned()).collect()
}

#[cfg(test)]
mod tests {
    use crate::scenario::catalogue::Catalogue;

    fn found(catalogue: &Catalogue, query: &str) -> Vec<&'static str> {
        catalogue.search(query).into_iter().map(|experiment| &*experiment.name).collect()
    }

    #[test]
    fn nine_in_ten_phrasings_have_their_lesson_among_the_first_three() {
        let catalogue = Catalogue::new(None).unwrap();
        let cases = Vec::from_iter(include_str!("../../tests/fixtures/phrasings.txt").lines().skip(1));
        let is_missed = |case: &&&str| {
            let (query, wanted) = case.rsplit_once(": ").unwrap();
            !found(&catalogue, query).iter().take(3).any(|name| wanted.split(' ').any(|it| it == *name))
        };
        let missed = Vec::from_iter(cases.iter().filter(is_missed));
        assert!(10 * missed.len() <= cases.len(), "{missed:#?}");
    }

    #[test]
    fn a_word_is_found_in_any_form_and_as_it_is_typed() {
        let catalogue = Catalogue::new(None).unwrap();
        for query in ["hang", "my program HANGS", "hanging", "it’s frozen"] {
            assert_eq!(found(&catalogue, query), ["barrier-in-a-branch"], "{query}");
        }
        assert_eq!(found(&catalogue, "segm"), ["host-loop-over-device-memory"]);
        assert_eq!(found(&catalogue, "zzz"), [""; 0]);
        assert_eq!(found(&catalogue, "why is my ?").len(), catalogue.experiments().len());
    }
}
