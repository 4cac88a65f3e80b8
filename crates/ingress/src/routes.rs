//! Which backend a request goes to. No I/O.

use std::borrow::Cow;
use std::cmp::Reverse;
use std::collections::btree_map::Entry;
use std::collections::{BTreeMap, HashMap};

use coracle_api::networking::{Ingress, IngressBackend};
use percent_encoding::percent_decode_str;

/// Where rules without a host are filed.
pub const ANY_HOST: &str = "";

/// The hosts of rules that cover `host`, the most particular first. A wildcard stands for exactly one label.
pub fn patterns_for(host: &str) -> impl Iterator<Item = Cow<'_, str>> {
    let wildcard = host.split_once('.').filter(|(label, _)| !label.is_empty()).into_iter();
    [host.into()].into_iter().chain(wildcard.map(|(_, rest)| format!("*.{rest}").into())).chain([ANY_HOST.into()])
}

/// A path as a backend will understand it: in segments, each with its escapes decoded.
#[derive(PartialEq, Eq, PartialOrd, Ord)]
pub struct Path<'a>(Vec<Cow<'a, [u8]>>);

impl<'a> Path<'a> {
    pub fn parse(path: &'a str) -> Self {
        Self(path.split('/').map(|segment| percent_decode_str(segment).into()).collect())
    }

    /// Backends differ on what `/a/../b` means, so no rule can be sure to cover it.
    pub fn has_dot_segments(&self) -> bool {
        let mut parts = self.0.iter().flat_map(|segment| segment.split(|byte| matches!(byte, b'/' | b'\\')));
        parts.any(|part| matches!(part.split(|&byte| byte == b';').next(), Some(b"." | b"..")))
    }

    fn elements(&self) -> impl Iterator<Item = &[u8]> {
        self.0.iter().map(|segment| &**segment).filter(|segment| !segment.is_empty())
    }

    fn starts_with(&self, prefix: &Path) -> bool {
        let mut elements = self.elements();
        prefix.elements().all(|wanted| elements.next() == Some(wanted))
    }

    fn into_owned(self) -> Path<'static> {
        Path(self.0.into_iter().map(|segment| segment.into_owned().into()).collect())
    }
}

/// The greater of two that match a request wins. A prefix has no empty segments.
#[derive(PartialEq, Eq, PartialOrd, Ord)]
struct Route {
    is_exact: bool,
    length: usize,
    path: Path<'static>,
}

pub struct Routes<B> {
    /// For each host, in the order in which they are tried.
    by_host: HashMap<String, BTreeMap<Reverse<Route>, B>>,
    /// The default backend of the first Ingress that names the host.
    defaults: HashMap<String, B>,
    /// The first default backend of any Ingress.
    last_resort: Option<B>,
}

impl<B> Default for Routes<B> {
    fn default() -> Self {
        Self { by_host: HashMap::new(), defaults: HashMap::new(), last_resort: None }
    }
}

impl<B: Clone> Routes<B> {
    /// Adds an Ingress behind those that are there. Returns the rules of it that can never apply.
    pub fn add(&mut self, ingress: &Ingress, mut resolve: impl FnMut(&IngressBackend) -> B) -> Vec<String> {
        let (spec, mut shadowed) = (&ingress.spec, Vec::new());
        for rule in &spec.rules {
            let routes = self.by_host.entry(rule.host.clone()).or_default();
            for wanted in rule.ingress_rule_value.http.iter().flat_map(|http| &http.paths) {
                let (mut path, is_exact) = (Path::parse(&wanted.path), wanted.path_type.as_deref() == Some("Exact"));
                path.0.retain(|segment| is_exact || !segment.is_empty());
                match routes.entry(Reverse(Route { is_exact, length: path.0.len(), path: path.into_owned() })) {
                    Entry::Occupied(_) => shadowed.push(format!("{}{}", rule.host, wanted.path)),
                    Entry::Vacant(free) => _ = free.insert(resolve(&wanted.backend)),
                }
            }
        }
        if let Some(backend) = spec.default_backend.as_deref().map(resolve) {
            let hosts = spec.rules.iter().map(|rule| &*rule.host).chain(spec.rules.is_empty().then_some(ANY_HOST));
            hosts.for_each(|host| _ = self.defaults.entry(host.into()).or_insert_with(|| backend.clone()));
            self.last_resort.get_or_insert(backend);
        }
        shadowed
    }

    /// `host` is in lower case, and has no port.
    pub fn find(&self, host: &str, path: &Path) -> Option<&B> {
        let matches = |route: &Route| if route.is_exact { route.path == *path } else { path.starts_with(&route.path) };
        let ruled = patterns_for(host)
            .find_map(|pattern| self.by_host.get(&*pattern)?.iter().find(|(route, _)| matches(&route.0)));
        let by_default = || patterns_for(host).find_map(|pattern| self.defaults.get(&*pattern));
        ruled.map(|(_, backend)| backend).or_else(by_default).or(self.last_resort.as_ref())
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    /// Each rule is `host pathType path backend`. A dash stands for no host.
    fn ingress(rules: &[&str], default: Option<&str>) -> Ingress {
        let to = |name: &str| format!("{{service: {{name: {name}}}}}");
        let rules = rules.iter().map(|rule| {
            let [host, kind, path, name] = rule.split(' ').collect::<Vec<_>>()[..] else { panic!("{rule}") };
            let path = format!("{{pathType: {kind}, path: '{path}', backend: {}}}", to(name));
            format!("{{host: '{}', http: {{paths: [{path}]}}}}", host.trim_start_matches('-'))
        });
        let default = default.map_or("null".into(), to);
        crate::parse(&format!("spec: {{rules: [{}], defaultBackend: {default}}}", Vec::from_iter(rules).join(",")))
    }

    fn add(routes: &mut Routes<String>, ingress: &Ingress) -> Vec<String> {
        routes.add(ingress, |backend| backend.service.as_ref().unwrap().name.clone())
    }

    #[track_caller]
    fn check(ingresses: &[Ingress], cases: &[(&str, &str)]) {
        let mut routes = Routes::default();
        ingresses.iter().for_each(|ingress| _ = add(&mut routes, ingress));
        for (url, expected) in cases {
            let (host, path) = url.split_at(url.find('/').unwrap());
            assert_eq!(routes.find(host, &Path::parse(path)).map_or("", String::as_str), *expected, "{url}");
        }
    }

    #[test]
    fn a_prefix_matches_whole_elements_and_the_longest_wins() {
        let rules = ["- Prefix /a a", "- Prefix /a/b/ ab", "- Exact /a/b exact", "- ImplementationSpecific /é own"];
        let cases = [
            ("x/a", "a"),
            ("x/a/", "a"),
            ("x/a/bc", "a"),
            ("x/ab", ""),
            ("x/A", ""),
            ("x/a/b", "exact"),
            ("x/a/b/", "ab"),
            ("x/a/b/c", "ab"),
            ("x//a//%62/c", "ab"),
            ("x/a%2Fb", ""),
            ("x/%C3%A9/1", "own"),
            ("x/", ""),
        ];
        check(&[ingress(&rules, None)], &cases);
    }

    #[test]
    fn a_host_comes_before_a_wildcard_of_one_label_and_that_before_no_host() {
        let rules = ["- Prefix /any any", "*.b.test Prefix / wild", "a.b.test Prefix /own own"];
        let cases = [
            ("a.b.test/own", "own"),
            ("a.b.test/any", "wild"),
            ("c.b.test/own", "wild"),
            ("c.a.b.test/own", ""),
            ("b.test/", ""),
            (".b.test/", ""),
            ("b.test/any", "any"),
        ];
        check(&[ingress(&rules, None)], &cases);
    }

    #[test]
    fn what_no_rule_matches_goes_to_the_nearest_default_backend() {
        let (a, b) = (ingress(&["a Exact /x ax"], Some("a")), ingress(&["b Exact /x bx"], Some("b")));
        check(&[a.clone(), b.clone()], &[("a/x", "ax"), ("a/y", "a"), ("b/y", "b"), ("c/", "a")]);
        check(&[a, b, ingress(&[], Some("all"))], &[("b/y", "b"), ("c/", "all")]);
    }

    #[test]
    fn a_later_ingress_cannot_take_over_a_path() {
        let (first, second) =
            (ingress(&["a Prefix /x 1st"], None), ingress(&["a Prefix /x/ 2nd", "a Prefix /y own"], None));
        let mut routes = Routes::default();
        assert_eq!([&first, &second].map(|it| add(&mut routes, it)), [vec![], vec!["a/x/".to_owned()]]);
        check(&[first, second], &[("a/x/1", "1st"), ("a/y", "own")]);
    }

    #[test]
    fn dot_segments_are_found_however_they_are_spelled() {
        let has = |path| Path::parse(path).has_dot_segments();
        assert!(["/a/../b", "/./a", "/a/%2e%2E", "/a%2F..%2Fb", "/a/..%5Cb", "/a/..;x/b"].into_iter().all(has));
        assert!(!["/", "/.well-known/a", "/a..b/...", "/a;.."].into_iter().any(has));
    }
}
