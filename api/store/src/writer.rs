//! The one thread that writes. It runs whatever has queued up, syncs once, and only then publishes and answers.

use std::{
    panic::{AssertUnwindSafe, catch_unwind},
    sync::{Arc, PoisonError, mpsc},
    thread::{self, JoinHandle},
};

use tokio::sync::oneshot;

use crate::{Error, Published, Retention, Transaction, log::Log};

/// Bounds how long the first writer of a batch waits for the last.
const LARGEST_BATCH: usize = 256;

type Job = Box<dyn FnOnce(&mut Transaction) -> Answer + Send>;
/// Called with the outcome of the sync. Even a refusal waits for it, since it may rest on an earlier job's change.
type Answer = Box<dyn FnOnce(Result<(), Error>)>;

pub(crate) struct Writer {
    // Fields drop in this order: closing the queue ends the thread, which is then joined.
    jobs: mpsc::Sender<Job>,
    _thread: JoinOnDrop,
}

struct JoinOnDrop(Option<JoinHandle<()>>);

impl Drop for JoinOnDrop {
    fn drop(&mut self) {
        self.0.take().map(JoinHandle::join);
    }
}

impl Writer {
    pub fn start(mut log: Log, published: Arc<Published>, retention: Retention) -> Self {
        let (jobs, queue) = mpsc::channel::<Job>();
        let mut transaction = Transaction::over(&published.read());
        let work = move || {
            while let Ok(first) = queue.recv() {
                let batch = std::iter::once(first).chain(queue.try_iter()).take(LARGEST_BATCH);
                let answers: Vec<_> = batch.filter_map(|job| run_job(job, &mut transaction)).collect();
                let outcome = commit(&mut log, &mut transaction, &published, retention);
                answers.into_iter().for_each(|answer| answer(outcome.clone()));
                let revision = published.read().revision();
                published.revision.send_if_modified(|announced| std::mem::replace(announced, revision) != revision);
            }
        };
        let thread = thread::Builder::new().name("store".into()).spawn(work).expect("cannot start the store's thread");
        Self { jobs, _thread: JoinOnDrop(Some(thread)) }
    }

    pub async fn run<T, E>(&self, work: impl FnOnce(&mut Transaction) -> Result<T, E> + Send + 'static) -> Result<T, E>
    where
        T: Send + 'static,
        E: From<Error> + Send + 'static,
    {
        let (reply, replied) = oneshot::channel();
        let job: Job = Box::new(move |transaction| {
            let result = work(transaction);
            if result.is_err() {
                transaction.roll_back();
            }
            Box::new(move |synced| drop(reply.send(synced.map_err(E::from).and(result))))
        });
        // A job that is dropped, here or by a panic, drops `reply` with it.
        drop(self.jobs.send(job));
        replied.await.unwrap_or_else(|_| Err(Error::Write("the write panicked; see the daemon's log".into()).into()))
    }
}

fn run_job(job: Job, transaction: &mut Transaction) -> Option<Answer> {
    transaction.own_start = transaction.pending.len();
    catch_unwind(AssertUnwindSafe(|| job(transaction))).inspect_err(|_| transaction.roll_back()).ok()
}

fn commit(log: &mut Log, transaction: &mut Transaction, published: &Published, keep: Retention) -> Result<(), Error> {
    if transaction.pending.is_empty() {
        return Ok(());
    }
    let forgotten = published.read().excess(keep);
    if let Err(cause) = log.commit(&transaction.pending, &forgotten) {
        tracing::error!(%cause, "the store could not write");
        transaction.own_start = 0;
        transaction.roll_back();
        return Err(Error::Write(cause.to_string()));
    }
    let mut view = published.view.write().unwrap_or_else(PoisonError::into_inner);
    view.forget_oldest(forgotten.len());
    std::mem::take(&mut transaction.pending).into_iter().for_each(|change| view.apply(change));
    Ok(())
}
