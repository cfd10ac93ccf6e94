//! An exec over an upgraded connection, as `rigctl` uses it: the guest's own messages, relayed as they come.

use std::io;

use hyper::upgrade::OnUpgrade;
use hyper_util::rt::TokioIo;
use rigs_protocol::exec::{CHUNK, Ending, Output};
use rigs_protocol::frame;
use tokio::io::{AsyncBufReadExt, AsyncWrite, AsyncWriteExt, BufReader};

use crate::execution::{Execution, Outputs, message};

pub async fn relay(upgrade: OnUpgrade, Execution { notice, mut input, mut output }: Execution) {
    let Ok(connection) = upgrade.await else { return };
    let (from_client, mut to_client) = tokio::io::split(TokioIo::new(connection));
    let until_hang_up = async {
        let mut from_client = BufReader::with_capacity(CHUNK, from_client);
        while let Ok(bytes @ [_, ..]) = from_client.fill_buf().await {
            let length = bytes.len();
            // The guest stops reading when the command ends, and its last output must still get through.
            let _ = input.write_all(bytes).await;
            from_client.consume(length);
        }
    };
    let until_end = async {
        if let Some(notice) = &notice {
            frame::send(&mut to_client, &Output::Notice(notice)).await?;
        }
        let ending = forward(&mut output, &mut to_client).await?;
        for line in output.refusals().unwrap_or_default().lines() {
            frame::send(&mut to_client, &Output::Notice(line)).await?;
        }
        frame::send(&mut to_client, &Output::Ended(ending)).await
    };
    tokio::select! { _ = until_end => {}, () = until_hang_up => {} }
}

async fn forward(output: &mut Outputs, client: &mut (impl AsyncWrite + Unpin)) -> io::Result<Ending> {
    loop {
        let frame = output.next().await;
        match frame.as_ref().map_err(Ending::clone).and_then(message) {
            Ok(message) => frame::send(client, &message).await?,
            Err(ending) => return Ok(ending),
        }
    }
}
