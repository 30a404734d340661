//! Both ends of a WebSocket that echoes.

use std::net::SocketAddr;

use axum::body::Body;
use axum::extract::Request;
use axum::response::Response;
use futures_util::{SinkExt, StreamExt};
use hyper_util::rt::TokioIo;
use tokio::net::TcpStream;
use tokio_tungstenite::WebSocketStream;
use tokio_tungstenite::tungstenite::handshake::server::create_response_with_body;
use tokio_tungstenite::tungstenite::protocol::Role;

pub async fn echo(request: Request) -> Response {
    let response = create_response_with_body(&request, Body::empty).unwrap();
    tokio::spawn(async {
        let stream = TokioIo::new(hyper::upgrade::on(request).await.unwrap());
        let (sink, messages) = WebSocketStream::from_raw_socket(stream, Role::Server, None).await.split();
        _ = messages.forward(sink).await;
    });
    response
}

pub struct Socket(WebSocketStream<TcpStream>);

impl Socket {
    pub async fn open(address: SocketAddr) -> Self {
        let stream = TcpStream::connect(address).await.unwrap();
        Self(tokio_tungstenite::client_async(format!("ws://{address}/socket"), stream).await.unwrap().0)
    }

    pub async fn assert_echoes(&mut self) {
        self.0.send("bid".into()).await.unwrap();
        assert_eq!(self.0.next().await.unwrap().unwrap(), "bid".into());
    }
}
