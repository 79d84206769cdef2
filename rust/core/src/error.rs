//! The ways in which a kernel can end without a result.

#[derive(Debug, Clone, PartialEq, Eq, thiserror::Error)]
pub enum Error {
    #[error("interrupted")]
    Cancelled,
    #[error("{0}")]
    Invalid(String),
}

pub type Result<T> = std::result::Result<T, Error>;

/// Refuses input that breaks a kernel's precondition.
pub fn require(holds: bool, requirement: &str) -> Result<()> {
    if holds { Ok(()) } else { Err(Error::Invalid(requirement.to_owned())) }
}
