use outbox_core::Scope;

use super::SqlDialect;
use crate::driver::Diagnostic;

/// What kind of trouble a diagnostic reports.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(crate) enum ErrorClass {
    NoDriver,
    NoDatabase,
    SignOnRefused,
    PasswordExpired,
    ProfileDisabled,
    /// The password can't be one on this host, by its length or its characters.
    MalformedPassword,
    MalformedUser,
    /// A wrong password, after which one more disables the profile.
    LastAttempt,
    NoPassword,
    NoSuchTable,
    NoSuchColumn,
    WrongType,
    /// A character that the database's encoding lacks.
    Unconvertible,
    /// Text whose CCSID the database can't convert at all.
    NoConversion,
    UntrustedCertificate,
    TlsFailed,
    Denied,
    NotJournaled,
    LockTimeout,
    DuplicateKey,
    /// An identity or a sequence has no value left.
    IdsUsedUp,
    /// A value that is too long, out of range or malformed.
    UnfitValue,
    /// A constraint, a trigger or a procedure refused the change.
    RuleBroken,
    /// The database was reached, and failed a statement for a reason that has no class.
    StatementFailed,
    Other,
}

impl ErrorClass {
    pub fn of(diagnostic: &Diagnostic, syntax: &dyn SqlDialect) -> Self {
        syntax.classify(diagnostic).unwrap_or_else(|| match diagnostic.state.as_str() {
            "IM002" | "IM003" => Self::NoDriver,
            // How unixODBC reports a driver that it can't load.
            "01000" if diagnostic.message.contains("Can't open lib") => Self::NoDriver,
            "28000" => Self::SignOnRefused,
            "42S02" => Self::NoSuchTable,
            "42S22" => Self::NoSuchColumn,
            "42501" => Self::Denied,
            "40001" | "57033" => Self::LockTimeout,
            "23000" | "23505" => Self::DuplicateKey,
            "2200H" => Self::IdsUsedUp,
            state if state.starts_with("22") => Self::UnfitValue,
            // 75 is the class that IBM leaves to applications.
            state if ["23", "44", "75"].iter().any(|it| state.starts_with(it)) => Self::RuleBroken,
            _ => Self::Other,
        })
    }

    pub fn scope(self) -> Scope {
        match self {
            Self::SignOnRefused
            | Self::PasswordExpired
            | Self::ProfileDisabled
            | Self::MalformedPassword
            | Self::MalformedUser
            | Self::LastAttempt
            | Self::NoPassword => Scope::Credentials,
            Self::NoDriver
            | Self::NoDatabase
            | Self::NoSuchTable
            | Self::NoSuchColumn
            | Self::WrongType
            | Self::Unconvertible
            | Self::NoConversion
            | Self::Denied
            | Self::IdsUsedUp
            | Self::NotJournaled => Scope::Setup,
            Self::LockTimeout
            | Self::DuplicateKey
            | Self::UnfitValue
            | Self::RuleBroken
            | Self::UntrustedCertificate
            | Self::TlsFailed
            | Self::StatementFailed
            | Self::Other => Scope::Connection,
        }
    }

    /// The cause of a refused sign-on. IBM's own text gives away the length of the password.
    pub fn refusal(self) -> Option<&'static str> {
        Some(match self {
            Self::SignOnRefused => "the database refused the user or password",
            Self::PasswordExpired => "the password has expired",
            Self::ProfileDisabled => "the user profile is disabled",
            Self::MalformedPassword => {
                "the password has a length or a character that the host does not allow"
            }
            Self::MalformedUser => "the user is not a valid name for a profile",
            Self::LastAttempt => {
                "the password is wrong, and one more wrong one disables the profile"
            }
            Self::NoPassword => "the user profile has no password",
            _ => return None,
        })
    }

    /// The remedy where a dialect knows none better.
    pub fn remedy(self) -> &'static str {
        match self {
            Self::IdsUsedUp => {
                "give the identity or sequence a wider type or a higher limit, or restart it at a free value"
            }
            Self::NoDriver => "install the ODBC driver; `odbcinst -q -d` lists the installed names",
            Self::SignOnRefused
            | Self::PasswordExpired
            | Self::ProfileDisabled
            | Self::MalformedPassword
            | Self::MalformedUser
            | Self::LastAttempt
            | Self::NoPassword => {
                "correct the secret; the relay tries again only when it changes, or on SIGHUP"
            }
            Self::NoDatabase => "correct Database= in the connection string",
            Self::NoSuchTable => "check the table's name, or create it with `outbox-relay init`",
            Self::NoSuchColumn | Self::WrongType => {
                "give the table the columns and types of the outbox DDL"
            }
            Self::Unconvertible | Self::NoConversion => {
                "use only characters that the database's encoding has"
            }
            Self::UntrustedCertificate | Self::TlsFailed => {
                "put the host's CA certificate in /usr/local/share/ca-certificates, and run update-ca-certificates"
            }
            Self::Denied => {
                "grant the relay's user SELECT and UPDATE on the outbox, \
                 SELECT, INSERT and UPDATE on the relay's own tables, \
                 and for a purge DELETE on the outbox and OUTBOXDLQ"
            }
            Self::UnfitValue | Self::RuleBroken => {
                "check the table's types, constraints and triggers; the relay keeps trying"
            }
            Self::NotJournaled => "journal the table",
            Self::LockTimeout => "end the transaction that holds the lock; the relay keeps trying",
            Self::DuplicateKey | Self::StatementFailed | Self::Other => {
                "check that the database is up and can be reached; the relay keeps trying"
            }
        }
    }
}
