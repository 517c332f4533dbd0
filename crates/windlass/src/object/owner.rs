//! Owner references, with the checks that the garbage collector would otherwise make too late.

use k8s_openapi::apimachinery::pkg::apis::meta::v1::OwnerReference;
use kube::core::ObjectMeta;

use super::{Endpoint, Kind, Object};
use crate::{Error, ErrorKind, Result};

pub(super) fn refers_to(reference: &OwnerReference, owner: &ObjectMeta) -> bool {
    owner.uid.as_ref() == Some(&reference.uid)
}

pub(super) fn controller(child: &ObjectMeta) -> Option<&OwnerReference> {
    child.owner_references.iter().flatten().find(|reference| reference.controller == Some(true))
}

pub(super) fn set<K: Object, O: Object>(child: &mut K, owner: &O, controls: bool) -> Result<()> {
    let refusal = |child: &K, kind, cause| {
        Error::new(kind, format!("{} cannot own {:?}: {cause}", owner.key(), child.name()))
    };
    let rival =
        controller(child.meta()).filter(|other| controls && !refers_to(other, owner.meta()));
    if let Some(OwnerReference { kind, name, uid, .. }) = rival {
        let cause = format!("it is already controlled by {kind} {name} with uid {uid}");
        return Err(refusal(child, ErrorKind::AlreadyOwned, cause));
    }
    let namespaced = Endpoint::of::<K>().is_none_or(|endpoint| endpoint.namespaced);
    attach(child.meta_mut(), namespaced, Kind::of_object(owner), owner.meta(), controls)
        .map_err(|cause| refusal(child, ErrorKind::InvalidInput, cause))
}

fn attach(
    child: &mut ObjectMeta,
    child_is_namespaced: bool,
    kind: Option<Kind>,
    owner: &ObjectMeta,
    controls: bool,
) -> Result<(), String> {
    let kind = kind.ok_or("the owner has no apiVersion and kind")?;
    let (Some(name), Some(uid)) = (&owner.name, &owner.uid) else {
        return Err("the owner has no uid; use an object that was read from the server".into());
    };
    if let Some(namespace) = owner.namespace.as_ref().filter(|namespace| !namespace.is_empty()) {
        if !child_is_namespaced {
            return Err("a namespaced object cannot own a cluster-scoped one".into());
        }
        let own = child.namespace.get_or_insert_with(|| namespace.clone());
        if own != namespace {
            return Err(format!("it is in another namespace, {own}"));
        }
    }

    let references = child.owner_references.get_or_insert_default();
    let position = references.iter().position(|reference| refers_to(reference, owner));
    let position = position.unwrap_or_else(|| {
        references.push(OwnerReference { uid: uid.clone(), ..Default::default() });
        references.len() - 1
    });
    let reference = &mut references[position];
    reference.api_version = kind.api_version();
    reference.kind = kind.name().to_owned();
    reference.name.clone_from(name);
    if controls {
        reference.controller = Some(true);
        reference.block_owner_deletion.get_or_insert(true);
    }
    Ok(())
}

#[cfg(test)]
mod tests {
    use k8s_openapi::api::core::v1::{ConfigMap, Node, Pod};

    use super::*;

    fn owner(uid: &str) -> ConfigMap {
        let metadata = ObjectMeta {
            namespace: Some("team".into()),
            name: Some("parent".into()),
            uid: Some(uid.into()),
            ..Default::default()
        };
        ConfigMap { metadata, ..Default::default() }
    }

    #[test]
    fn a_controller_is_set_once_and_keeps_its_flags() {
        let mut pod = Pod::default();
        pod.set_controller(&owner("1")).unwrap();
        pod.set_controller(&owner("1")).unwrap();
        pod.add_owner(&owner("1")).unwrap();

        assert_eq!(pod.metadata.namespace.as_deref(), Some("team"));
        let [reference] = pod.metadata.owner_references.as_deref().unwrap() else { panic!() };
        assert_eq!((&*reference.api_version, &*reference.kind), ("v1", "ConfigMap"));
        assert_eq!(
            (reference.controller, reference.block_owner_deletion),
            (Some(true), Some(true))
        );
    }

    #[test]
    fn a_recreated_owner_does_not_take_over() {
        let mut pod = Pod::default();
        pod.set_controller(&owner("1")).unwrap();

        let error = pod.set_controller(&owner("2")).unwrap_err();
        assert!(error.to_string().contains("already controlled by ConfigMap parent"), "{error}");
        assert_eq!(error.kind(), ErrorKind::AlreadyOwned);
        assert!(!pod.has_owner(&owner("2")));
        assert!(!pod.remove_owner(&owner("2")));
        assert!(pod.is_controlled_by(&owner("1")));
        assert!(pod.remove_owner(&owner("1")));
        assert!(!pod.has_owner(&owner("1")));
    }

    #[test]
    fn references_that_the_collector_would_reject_are_refused() {
        let mut elsewhere = Pod::default();
        elsewhere.metadata.namespace = Some("other".into());
        let refusal = |result: Result<()>| result.unwrap_err().to_string();

        assert!(refusal(elsewhere.add_owner(&owner("1"))).contains("another namespace, other"));
        assert!(refusal(Node::default().add_owner(&owner("1"))).contains("cluster-scoped"));
        assert!(refusal(Pod::default().add_owner(&ConfigMap::default())).contains("no uid"));
    }

    #[test]
    fn a_cluster_scoped_owner_may_own_in_any_namespace() {
        let mut node = Node { metadata: owner("1").metadata, ..Default::default() };
        node.metadata.namespace = None;
        let mut pod = Pod::default();
        pod.metadata.namespace = Some("other".into());

        pod.set_controller(&node).unwrap();
        assert!(pod.is_controlled_by(&node));
    }
}
