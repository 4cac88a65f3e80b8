//! From the claims of a verified token to a user.

use coracle_api::authentication::{ExtraValue, UserInfo};
use serde::Deserialize;
use serde_json::{Value, json};

use crate::{
    Caller,
    access::{expression::Expression, require},
    caller::CREDENTIAL_ID,
};

#[derive(Default, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct Settings {
    username: SourceSettings,
    groups: SourceSettings,
    uid: SourceSettings,
    extra: Vec<ExtraSettings>,
}

#[derive(Default, Deserialize)]
#[serde(default, deny_unknown_fields)]
struct SourceSettings {
    claim: String,
    prefix: Option<String>,
    expression: String,
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields, rename_all = "camelCase")]
struct ExtraSettings {
    key: String,
    value_expression: String,
}

#[derive(Default, Deserialize)]
#[serde(default, deny_unknown_fields, rename_all = "camelCase")]
pub struct RuleSettings {
    claim: String,
    required_value: String,
    expression: String,
    message: String,
}

pub struct Mapping {
    claim_rules: Vec<Rule>,
    username: Source,
    groups: Option<Source>,
    uid: Option<Source>,
    extra: Vec<(String, Expression)>,
    user_rules: Vec<Rule>,
}

enum Source {
    Claim { name: String, prefix: String },
    Computed(Expression),
}

enum Rule {
    Equals { claim: String, value: String },
    Holds { condition: Expression, message: String },
}

impl Mapping {
    pub fn new(settings: Settings, of_claims: Vec<RuleSettings>, of_user: Vec<RuleSettings>) -> Result<Self, String> {
        let Settings { username, groups, uid, extra } = settings;
        let mut conditions =
            of_claims.iter().map(|rule| &rule.expression).chain(extra.iter().map(|it| &it.value_expression));
        let mentions_verified = |source: &String| source.contains("email_verified");
        let trusts_any_address = username.expression.contains("claims.email")
            && !mentions_verified(&username.expression)
            && !conditions.any(mentions_verified);
        require(!trusts_any_address, "a username from claims.email needs a check of claims.email_verified")?;
        // Without a prefix a provider can name any user or group, so that must be asked for in so many words.
        for (field, source) in [("username", &username), ("groups", &groups)] {
            let complaint =
                format!("claimMappings.{field} needs a prefix, which may be \"\", with a claim and only then");
            require(source.claim.is_empty() == source.prefix.is_none(), &complaint)?;
        }
        require(uid.prefix.is_none(), "claimMappings.uid takes no prefix")?;
        require(of_user.iter().all(|rule| rule.claim.is_empty()), "userValidationRules take only expressions")?;

        let rules = |variable, all: Vec<_>| all.into_iter().map(|it| Rule::new(variable, it)).collect::<Result<_, _>>();
        Ok(Self {
            claim_rules: rules("claims", of_claims)?,
            username: Source::new(username)?.ok_or("claimMappings.username needs a claim or an expression")?,
            groups: Source::new(groups)?,
            uid: Source::new(uid)?,
            extra: extra.into_iter().map(extra_mapping).collect::<Result<_, _>>()?,
            user_rules: rules("user", of_user)?,
        })
    }

    pub fn holder(&self, claims: &Value) -> Result<Caller, String> {
        self.claim_rules.iter().try_for_each(|rule| rule.check(claims))?;
        if matches!(&self.username, Source::Claim { name, .. } if name == "email") {
            require(claims.get("email_verified").is_none_or(|verified| verified == true), "email not verified")?;
        }
        let mut user = UserInfo {
            username: self.username.text(claims)?,
            groups: self.groups.as_ref().map(|groups| groups.texts(claims)).transpose()?.unwrap_or_default(),
            uid: self.uid.as_ref().map(|uid| uid.text(claims)).transpose()?.unwrap_or_default(),
            ..UserInfo::default()
        };
        require(!user.username.is_empty(), "the username is empty")?;
        let credential = claims["jti"].as_str().map(|id| format!("JTI={id}"));
        let computed = self.extra.iter().map(|(key, expression)| (&**key, expression.texts(claims)));
        for (key, items) in computed.chain([(CREDENTIAL_ID, Ok(Vec::from_iter(credential)))]) {
            user.extra.extend(Some(items?).filter(|it| !it.is_empty()).map(|items| (key.into(), ExtraValue { items })));
        }
        let extra = Value::from_iter(user.extra.iter().map(|(key, values)| (key.clone(), values.items.clone())));
        let seen = json!({"username": user.username, "uid": user.uid, "groups": user.groups, "extra": extra});
        self.user_rules.iter().try_for_each(|rule| rule.check(&seen))?;
        Ok(Caller::new(user))
    }
}

/// The keys under Kubernetes' own domains say such things as which node a token is bound to.
fn extra_mapping(ExtraSettings { key, value_expression }: ExtraSettings) -> Result<(String, Expression), String> {
    let is_reserved =
        |domain: &str| [".k8s.io", ".kubernetes.io"].iter().any(|own| format!(".{domain}").ends_with(own));
    let is_usable = key == key.to_lowercase() && key.split_once('/').is_some_and(|(domain, _)| !is_reserved(domain));
    require(is_usable, &format!("the extra key {key:?} must be a lower-case path under a domain of your own"))?;
    Ok((key, Expression::compile("claims", &value_expression)?))
}

impl Source {
    fn new(SourceSettings { claim, prefix, expression }: SourceSettings) -> Result<Option<Self>, String> {
        match (&*claim, &*expression) {
            ("", "") => Ok(None),
            (_, "") => Ok(Some(Self::Claim { name: claim, prefix: prefix.unwrap_or_default() })),
            ("", _) => Ok(Some(Self::Computed(Expression::compile("claims", &expression)?))),
            _ => Err(format!("the mapping of the claim {claim:?} cannot also have an expression")),
        }
    }

    fn text(&self, claims: &Value) -> Result<String, String> {
        match self {
            Self::Claim { name, prefix } => prefixed(name, prefix, &claims[name]),
            Self::Computed(expression) => expression.text(claims),
        }
    }

    fn texts(&self, claims: &Value) -> Result<Vec<String>, String> {
        match self {
            Self::Claim { name, prefix } => match &claims[name] {
                Value::Null => Ok(Vec::new()),
                Value::Array(items) => items.iter().map(|item| prefixed(name, prefix, item)).collect(),
                single => Ok(vec![prefixed(name, prefix, single)?]),
            },
            Self::Computed(expression) => expression.texts(claims),
        }
    }
}

fn prefixed(claim: &str, prefix: &str, value: &Value) -> Result<String, String> {
    Ok(format!("{prefix}{}", value.as_str().ok_or_else(|| format!("the claim {claim:?} is missing or is not text"))?))
}

impl Rule {
    fn new(variable: &'static str, settings: RuleSettings) -> Result<Self, String> {
        let RuleSettings { claim, required_value: value, expression, message } = settings;
        match [&claim, &value, &expression, &message].map(String::is_empty) {
            [false, _, true, true] => Ok(Self::Equals { claim, value }),
            [true, true, false, _] => {
                Ok(Self::Holds { condition: Expression::condition(variable, &expression)?, message })
            }
            _ => Err("a rule has either a claim and its requiredValue, or an expression and its message".into()),
        }
    }

    fn check(&self, input: &Value) -> Result<(), String> {
        match self {
            Self::Equals { claim, value } if input[claim] != *value => {
                Err(format!("the claim {claim:?} must be {value:?}"))
            }
            Self::Holds { condition, message } if !condition.holds(input)? => {
                Err(format!("validation expression '{}' failed: {message}", condition.source))
            }
            _ => Ok(()),
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn mapping(settings: Value, of_claims: Value, of_user: Value) -> Result<Mapping, String> {
        let rules = |rules| serde_json::from_value(rules).unwrap();
        Mapping::new(serde_json::from_value(settings).unwrap(), rules(of_claims), rules(of_user))
    }

    #[test]
    fn claims_become_a_user_if_every_rule_holds() {
        let settings = json!({
            "username": {"claim": "email", "prefix": "corp:"},
            "groups": {"expression": "claims.roles.split(',')"},
            "uid": {"claim": "sub"},
            "extra": [{"key": "example.com/site", "valueExpression": "claims.?site.orValue('')"}],
        });
        let of_claims =
            json!([{"claim": "hd", "requiredValue": "corp"}, {"expression": "claims.level > 1", "message": "low"}]);
        let of_user = json!([{"expression": "user.groups.all(g, !g.startsWith('system:'))", "message": "reserved"}]);
        let mapping = mapping(settings, of_claims, of_user).unwrap();
        let with = |key: &str, value: Value| {
            let mut claims = json!({"email": "ann@corp", "sub": "7", "roles": "a,b", "hd": "corp", "level": 2});
            claims[key] = value;
            mapping.holder(&claims).map(|holder| holder.user)
        };
        let user = with("site", json!("oslo")).unwrap();
        assert_eq!((&*user.username, &*user.uid), ("corp:ann@corp", "7"));
        assert_eq!(user.groups, ["a", "b", "system:authenticated"]);
        assert_eq!(user.extra["example.com/site"].items, ["oslo"]);
        assert!(with("email_verified", json!(true)).unwrap().extra.is_empty());
        for (key, value, cause) in [
            ("email_verified", json!(false), "not verified"),
            ("email", json!(5), "not text"),
            ("hd", json!("other"), "must be"),
            ("level", json!(1), "low"),
            ("roles", json!("a,system:masters"), "reserved"),
        ] {
            assert!(with(key, value).unwrap_err().contains(cause), "{key}");
        }
    }

    #[test]
    fn a_mapping_that_trusts_the_provider_by_oversight_is_refused() {
        let sub = json!({"expression": "claims.sub"});
        for (settings, cause) in [
            (json!({}), "needs a claim"),
            (json!({"username": {"claim": "sub"}}), "prefix"),
            (json!({"username": {"expression": "claims.email"}}), "email_verified"),
            (json!({"username": {"expression": "claims."}}), "claims."),
            (
                json!({"username": sub, "extra": [{"key": "authentication.kubernetes.io/x", "valueExpression": "''"}]}),
                "own",
            ),
        ] {
            assert!(mapping(settings, json!([]), json!([])).err().unwrap().contains(cause), "{cause}");
        }
    }
}
