//! Our selectors beside the server's, and on input of any size.

use std::time::{Duration, Instant};

use futures::{StreamExt, stream};
use k8s_openapi::api::core::v1::ConfigMap;
use kube::api::{Api, ListParams};
use serde_json::json;
use windlass::{FieldSelector, LabelSelector, Object, Query};
use windlass_behaviour::object;

use super::rig::rig;

fn pick<'a>(random: &mut fastrand::Rng, choices: &'a str) -> &'a str {
    random.choice(choices.split('|').collect::<Vec<_>>()).unwrap()
}

/// Mostly well formed, with a stray symbol now and then.
fn label_selector(random: &mut fastrand::Rng) -> String {
    let tests =
        "||=x|==y|!=x|=|!=| = 7|>3|<8|>x| in (x)| in (y,7)| in ()| in (x,)| notin (x, y)|=in";
    let mut requirement = || {
        let (not, key) = (pick(random, "|||||||!"), pick(random, "a|a|b.io/c|b.io/c|in|A_|B.io/c"));
        format!("{not}{key}{}{}", pick(random, tests), pick(random, "|||||||||||| |(|)|,|=|é"))
    };
    let (first, second) = (requirement(), requirement());
    if random.bool() { first } else { format!("{first},{second}") }
}

#[tokio::test]
async fn label_selectors_accept_and_match_what_the_servers_do() {
    let rig = rig().await;
    let mut random = fastrand::Rng::with_seed(1);
    for number in 0..16 {
        let labels = ["a", "b.io/c", "in"].map(|key| (key, pick(&mut random, "x|y|7||in|-")));
        let labels = serde_json::Value::from_iter(labels.into_iter().filter(|(_, v)| *v != "-"));
        let map = json!({"metadata": {"name": format!("m{number}"), "labels": labels}});
        rig.other.create(&object::<ConfigMap>(map)).await.unwrap();
    }
    let _cached = rig.cluster.cache().changes::<ConfigMap>().unwrap();
    let server = Api::<ConfigMap>::namespaced(rig.plane.kube_client(), &rig.namespace);

    let compare = async |text: String| {
        let theirs = server.list_metadata(&ListParams::default().labels(&text)).await.ok();
        let theirs =
            theirs.map(|list| Vec::from_iter(list.into_iter().flat_map(|m| m.metadata.name)));
        for client in [rig.client.clone(), rig.client.live()] {
            let ours = client.list::<ConfigMap>(Query::all().labels(text.as_str())).await.ok();
            let ours = ours.map(|maps| Vec::from_iter(maps.iter().map(|m| m.name().to_owned())));
            assert_eq!(ours, theirs, "{text:?}");
        }
        usize::from(theirs.is_some())
    };
    let comparisons = stream::repeat_with(|| label_selector(&mut random)).take(400).map(compare);
    let accepted: usize = comparisons.buffer_unordered(8).collect::<Vec<_>>().await.iter().sum();
    assert!((80..320).contains(&accepted), "{accepted}");
}

#[test]
fn a_huge_selector_takes_linear_time_and_gives_a_short_error() {
    let start = Instant::now();
    let many = |term: &str| vec![term; 100_000].join(",");
    assert!(many("a in (b,c)").parse::<LabelSelector>().is_ok());
    assert!(many(r"a!=b\,c").parse::<FieldSelector>().is_ok());

    let word = "é".repeat(500_000);
    let texts =
        [format!("{word}=a"), format!("a={word}="), format!("a {word}"), "(".repeat(1 << 20)];
    for text in texts.into_iter().chain([format!("a>{word}"), many("a=b") + ",="]) {
        let (labels, fields) = (text.parse::<LabelSelector>(), text.parse::<FieldSelector>());
        for error in [labels.unwrap_err(), fields.unwrap_err()] {
            assert!(error.to_string().len() < 600, "{} bytes", error.to_string().len());
        }
    }
    // Quadratic time would be many minutes.
    assert!(start.elapsed() < Duration::from_secs(60));
}
