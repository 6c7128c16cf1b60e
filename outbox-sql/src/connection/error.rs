use std::time::Duration;

use outbox_core::{
    Fault, Scope,
    disclosure::{stray_text, unless_it_quotes},
};

use super::ConnectionString;
use crate::{
    dialect::{ErrorClass, SqlDialect},
    driver::Diagnostic,
};

const MAX_MESSAGE_BYTES: usize = 500;

/// A failed call: its class for the caller, and its fault for the operator.
#[derive(Debug, Clone)]
pub(crate) struct Error {
    pub class: ErrorClass,
    pub fault: Fault,
    /// The SQLSTATE and the native code, which quote no value.
    pub codes: String,
    /// Whether no answer came, as opposed to a refusal.
    pub is_outage: bool,
}

impl Error {
    /// A statement has no password in it, so one that shows in its error does so by chance, and
    /// hiding it would point it out.
    pub fn of_statement(diagnostic: &Diagnostic, syntax: &dyn SqlDialect) -> Self {
        let class = ErrorClass::of(diagnostic, syntax);
        let message = class.refusal().unwrap_or(&diagnostic.message);
        Self::new(diagnostic, class, message, syntax.remedy(class))
    }

    pub fn of_sign_on(
        diagnostic: &Diagnostic,
        syntax: &dyn SqlDialect,
        connection: &ConnectionString,
    ) -> Self {
        let class = ErrorClass::of(diagnostic, syntax);
        let message = match (class.refusal(), connection.password().and_then(stray_text)) {
            (Some(cause), Some(sign)) => format!("{cause}; the password {sign}"),
            (Some(cause), None) => cause.into(),
            (None, _) => unless_it_quotes(&diagnostic.message, connection.secrets()).into(),
        };
        let remedy = match class {
            ErrorClass::Other => syntax.remedy_if_unreachable(connection),
            _ => syntax.remedy(class),
        };
        Self::new(diagnostic, class, &message, remedy)
    }

    fn new(diagnostic: &Diagnostic, class: ErrorClass, message: &str, remedy: &str) -> Self {
        let Diagnostic { state, native_code, .. } = diagnostic;
        // Further lines can quote a row.
        let message = message.lines().next().unwrap_or_default();
        let message =
            message[..message.floor_char_boundary(MAX_MESSAGE_BYTES)].trim_end_matches(';');
        let codes = format!("SQLSTATE {state}, code {native_code}");
        let cause = match state.as_str() {
            "" => message.to_owned(),
            _ => format!("{message} ({codes})"),
        };
        Self {
            class,
            fault: Fault::new(class.scope(), cause, remedy),
            codes,
            is_outage: state.starts_with("08"),
        }
    }

    /// From here a wait for a lock looks the same as a network that has gone silent.
    pub fn statement_timed_out(timeout: Duration, syntax: &dyn SqlDialect) -> Self {
        let cause = format!(
            "the database did not answer within {timeout:?}, perhaps because it waits for a lock"
        );
        let remedy = format!(
            "{}. If there is no lock, check the network and the database's load",
            syntax.remedy(ErrorClass::LockTimeout)
        );
        Fault::new(Scope::Connection, cause, remedy).into()
    }

    pub fn sign_on_timed_out(timeout: Duration, remedy: &str) -> Self {
        let cause = format!("the database did not answer within {timeout:?} of a sign-on");
        Fault::new(Scope::Connection, cause, remedy).into()
    }

    pub fn driver_crashed() -> Self {
        let cause = "the connection broke inside the ODBC driver";
        Fault::new(Scope::Connection, cause, ErrorClass::Other.remedy()).into()
    }

    /// Keeping such a connection spares the host a sign-on with each retry.
    pub fn leaves_connection_usable(&self) -> bool {
        // After some failures of a service, IBM's driver fails every further statement.
        !matches!(self.class, ErrorClass::StatementFailed | ErrorClass::Other)
            && self.class.scope() != Scope::Credentials
    }
}

impl From<Fault> for Error {
    fn from(fault: Fault) -> Self {
        Self { class: ErrorClass::Other, fault, codes: String::new(), is_outage: true }
    }
}

#[doc(hidden)]
impl From<Error> for Fault {
    fn from(error: Error) -> Self {
        error.fault
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::Dialect;

    fn sign_on(native_code: i32, message: &str, connection: &str) -> Fault {
        let diagnostic = Diagnostic { state: "08S01".into(), native_code, message: message.into() };
        let connection = ConnectionString::parse(connection).unwrap();
        Error::of_sign_on(&diagnostic, Dialect::Db2i.syntax(), &connection).fault
    }

    #[test]
    fn each_refusal_has_its_own_cause_and_none_of_the_drivers_text() {
        let codes = [8002, 8003, 8004, 8011, 8015, 8270, 8271];
        let faults = codes.map(|code| sign_on(code, "Password length = 7", "PWD=hunter2"));
        for fault in &faults {
            assert_eq!(fault.scope(), Scope::Credentials, "{fault}");
            assert!(!fault.cause().contains("= 7"), "{fault}");
            assert_eq!(faults.iter().filter(|it| it.remedy() == fault.remedy()).count(), 1);
        }
    }

    #[test]
    fn host_that_refuses_the_tls_port_gets_the_remedy_for_tls() {
        let fault = sign_on(10_061, "CWBCO1049 - host does not exist", "System=h;PWD=x");
        assert!(fault.cause().contains("does not exist"), "{fault}");
        assert!(fault.remedy().contains("9471") && fault.remedy().contains("SSL=0"), "{fault}");
        assert!(!sign_on(10_061, "no host hunter2", "PWD=hunter2").to_string().contains("hunter2"));
    }

    #[test]
    fn statement_that_times_out_says_how_to_find_a_lock() {
        let error = Error::statement_timed_out(Duration::from_secs(5), Dialect::Db2i.syntax());
        assert!(error.fault.cause().contains("lock"));
        assert!(error.fault.remedy().contains("RECORD_LOCK_INFO"));
    }
}
