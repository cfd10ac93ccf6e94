//! Answering a registry's challenge with the user's Docker credentials, or with none.

use anyhow::{Context, Result, bail};
use base64::prelude::{BASE64_STANDARD, Engine};
use docker_credential::CredentialRetrievalError::{ConfigNotFound, HelperCommunicationError, HelperFailure};
use docker_credential::DockerCredential::{self, IdentityToken, UsernamePassword};
use serde::Deserialize;
use ureq::Agent;

use crate::Reference;

const LONGEST_ANSWER: u64 = 1 << 20;

/// Whether a pull may use the Docker credentials of the user who runs it.
#[derive(Clone, Copy)]
pub enum Credentials {
    Lent,
    Withheld,
}

pub struct Login {
    credential: Option<DockerCredential>,
    /// For when the registry refuses.
    pub advice: String,
    scope: String,
}

#[derive(Deserialize)]
struct Grant {
    token: Option<String>,
    access_token: Option<String>,
}

impl Login {
    /// A public image needs no credentials, so a lack of them is not an error yet.
    pub fn to(image: &Reference, credentials: Credentials) -> Self {
        let (server, scope) = (image.login(), format!("repository:{}:pull", image.repository));
        if let Credentials::Withheld = credentials {
            let advice = "A member's image is pulled without credentials; check its name, or have an admin apply it";
            return Self { credential: None, advice: advice.to_owned(), scope };
        }
        let credential = docker_credential::get_credential(server);
        // A helper's own words are not passed on: the whole workspace can read the message.
        let why = match credential {
            Ok(_) => "Docker's credentials for it were not accepted",
            Err(HelperCommunicationError) => "Docker's credential helper does not run from the daemon's PATH",
            Err(HelperFailure { .. }) => "Docker's credential helper gave no credentials for it",
            Err(ConfigNotFound) => "the daemon has neither HOME nor DOCKER_CONFIG",
            Err(_) => "Docker's config.json has no usable credentials for it",
        };
        let advice = format!("{why}; check the image's name, or run `docker login {server}`");
        Self { credential: credential.ok(), advice, scope }
    }

    fn basic(&self) -> Option<String> {
        let Some(UsernamePassword(user, password)) = &self.credential else { return None };
        // Some helpers answer for a registry that they do not know, with nothing.
        (!password.is_empty()).then(|| format!("Basic {}", BASE64_STANDARD.encode(format!("{user}:{password}"))))
    }

    /// The `Authorization` that answers a `WWW-Authenticate`.
    pub fn answer(&self, agent: &Agent, header: &str) -> Result<Option<String>> {
        let challenges = http_auth::parse_challenges(header).unwrap_or_default();
        let Some(bearer) = challenges.iter().find(|it| it.scheme.eq_ignore_ascii_case("bearer")) else {
            return Ok(self.basic());
        };
        let parameter = |wanted: &str| {
            let found = bearer.params.iter().find(|(name, _)| name.eq_ignore_ascii_case(wanted));
            found.map(|(_, value)| value.to_unescaped())
        };
        let realm = parameter("realm").context("the registry names no token service")?;
        let service = parameter("service").unwrap_or_default();
        let wishes = [("service", &*service), ("scope", &*self.scope)];
        let sent = match (&self.credential, self.basic()) {
            (Some(IdentityToken(token)), _) => {
                let exchange = [("grant_type", "refresh_token"), ("client_id", "rigs"), ("refresh_token", token)];
                agent.post(&realm).send_form(wishes.into_iter().chain(exchange))
            }
            (_, Some(basic)) => agent.get(&realm).query_pairs(wishes).header("authorization", basic).call(),
            (_, None) => agent.get(&realm).query_pairs(wishes).call(),
        };
        let mut response = sent.context("cannot reach the registry's token service")?;
        match response.status().as_u16() {
            200 => {}
            401 | 403 => return Ok(None),
            _ => bail!("the registry's token service answered {}", response.status()),
        }
        let body = response.body_mut().with_config().limit(LONGEST_ANSWER).read_to_vec()?;
        let token = serde_json::from_slice(&body).ok().and_then(|grant: Grant| grant.token.or(grant.access_token));
        Ok(Some(format!("Bearer {}", token.context("the registry's token service sent no token")?)))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_helper_that_answers_with_nothing_gives_no_login() {
        let basic = |user: &str, password: &str| {
            let credential = Some(UsernamePassword(user.to_owned(), password.to_owned()));
            Login { credential, advice: String::new(), scope: String::new() }.basic()
        };
        assert_eq!(basic("", ""), None);
        assert_eq!(basic("ann", "pw").as_deref(), Some("Basic YW5uOnB3"));
    }
}
