use std::ops::Deref;

use super::{Connection, Error};

/// It has the connection until it ends. Dropping it closes the connection, which rolls back.
pub(crate) struct Transaction<'c> {
    home: &'c Connection,
    connection: Connection,
}

impl Connection {
    pub async fn begin(&self) -> Result<Transaction<'_>, Error> {
        let mut connection = self.another();
        *connection.idle.lock().await = self.idle.lock().await.take();
        connection.call(|session| session.begin(), self.timeout).await?;
        connection.may_reconnect = false;
        Ok(Transaction { home: self, connection })
    }
}

impl Transaction<'_> {
    pub async fn commit(self) -> Result<(), Error> {
        self.end(true).await
    }

    pub async fn rollback(self) -> Result<(), Error> {
        self.end(false).await
    }

    async fn end(self, commits: bool) -> Result<(), Error> {
        self.call(move |session| session.end(commits), self.timeout).await?;
        *self.home.idle.lock().await = self.idle.lock().await.take();
        Ok(())
    }
}

impl Deref for Transaction<'_> {
    type Target = Connection;

    fn deref(&self) -> &Connection {
        &self.connection
    }
}
