//! Label selectors as API objects hold them.

use std::collections::BTreeMap;

use k8s_openapi::apimachinery::pkg::apis::meta::v1 as meta;
use smol_str::SmolStr;

use super::labels::{Requirement, Test, Values};
use super::{LabelSelector, excerpt, malformed};
use crate::{Error, Result};

impl LabelSelector {
    /// The form that API objects hold, which has no `<` or `>`.
    pub(crate) fn to_api(&self) -> Result<meta::LabelSelector> {
        let expressions = self.requirements.iter().map(|Requirement { key, test }| {
            let (operator, values) = match test {
                Test::In(values) => ("In", Some(values)),
                Test::NotIn(values) => ("NotIn", Some(values)),
                Test::Exists => ("Exists", None),
                Test::Absent => ("DoesNotExist", None),
                Test::Above(_) | Test::Below(_) => {
                    let cause = "an API object cannot hold < or >".to_owned();
                    return Err(malformed("label", &self.to_string(), cause));
                }
            };
            let values = values.map(|values| values.iter().map(ToString::to_string).collect());
            Ok(meta::LabelSelectorRequirement {
                key: key.to_string(),
                operator: operator.to_owned(),
                values,
            })
        });
        Ok(meta::LabelSelector {
            match_expressions: Some(expressions.collect::<Result<_>>()?),
            match_labels: None,
        })
    }
}

/// The selector of a Service, say: each label must have its value.
impl TryFrom<&BTreeMap<String, String>> for LabelSelector {
    type Error = Error;

    fn try_from(labels: &BTreeMap<String, String>) -> Result<Self> {
        labels.iter().try_fold(Self::default(), |all, (k, v)| Ok(all.and(Self::equals(k, v)?)))
    }
}

/// The selector of a Deployment, say.
impl TryFrom<&meta::LabelSelector> for LabelSelector {
    type Error = Error;

    fn try_from(selector: &meta::LabelSelector) -> Result<Self> {
        let mut all = selector.match_labels.as_ref().map_or(Ok(Self::default()), Self::try_from)?;
        for expression in selector.match_expressions.iter().flatten() {
            let values: Values = expression.values.iter().flatten().map(SmolStr::new).collect();
            let test = match (expression.operator.as_str(), values.is_empty()) {
                ("In", _) => Ok(Test::In(values)),
                ("NotIn", _) => Ok(Test::NotIn(values)),
                ("Exists", true) => Ok(Test::Exists),
                ("DoesNotExist", true) => Ok(Test::Absent),
                (operator @ ("Exists" | "DoesNotExist"), _) => {
                    Err(format!("{operator} takes no values"))
                }
                (operator, _) => Err(format!("{:?} is not an operator", excerpt(operator))),
            };
            let requirement = test.and_then(|test| Requirement::new(&expression.key, test));
            all.requirements.push(requirement.map_err(|e| malformed("label", &expression.key, e))?);
        }
        Ok(all)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn an_expression_without_values_does_not_match_everything() {
        let selector = serde_json::json!({"matchExpressions": [{"key": "a", "operator": "In"}]});
        let selector: meta::LabelSelector = serde_json::from_value(selector).unwrap();
        assert!(LabelSelector::try_from(&selector).is_err());
    }
}
