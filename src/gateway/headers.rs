//! What changes in a message as it passes through.

use std::net::IpAddr;

use hyper::header::{self, HeaderMap, HeaderName, HeaderValue};
use hyper::{Request, Uri, Version};

use crate::contract;

const FORWARDED_FOR: HeaderName = HeaderName::from_static("x-forwarded-for");
const HOP_BY_HOP: [&str; 5] = ["connection", "keep-alive", "proxy-connection", "proxy-authorization", "upgrade"];

/// A client's address, ready to be put in a header.
#[derive(Clone)]
pub struct Client(HeaderValue);

impl Client {
    pub fn new(ip: IpAddr) -> Self {
        Self(HeaderValue::try_from(ip.to_canonical().to_string()).unwrap_or(HeaderValue::from_static("unknown")))
    }
}

/// Says whether the request asks for an upgrade.
pub fn prepare_request<B>(request: &mut Request<B>, client: Client) -> bool {
    *request.version_mut() = Version::HTTP_11;
    if let Some(host) = request.uri().authority().and_then(|authority| authority.as_str().parse().ok()) {
        request.headers_mut().insert(header::HOST, host);
        *request.uri_mut() = request.uri().path_and_query().cloned().map(Uri::from).unwrap_or_default();
    }
    let headers = request.headers_mut();
    // Only WebSockets: an upgrade to HTTP/2 would carry later requests past the counters.
    let upgrade =
        headers.get(header::UPGRADE).filter(|protocol| protocol.as_bytes().eq_ignore_ascii_case(b"websocket")).cloned();
    strip_hop_by_hop(headers);
    // An application may skip the effects of a warm-up request, so no client may pose as one.
    headers.remove(contract::WARMUP_HEADER);
    headers.remove(contract::CONTROLLER_HEADER);
    let chain = headers.get_all(&FORWARDED_FOR).iter().chain([&client.0]).map(HeaderValue::as_bytes);
    let joined = headers.contains_key(&FORWARDED_FOR).then(|| chain.collect::<Vec<_>>().join(&b", "[..]));
    headers.insert(FORWARDED_FOR, joined.and_then(|joined| joined.try_into().ok()).unwrap_or(client.0));
    let Some(protocol) = upgrade else { return false };
    headers.insert(header::CONNECTION, HeaderValue::from_static("upgrade"));
    headers.insert(header::UPGRADE, protocol);
    true
}

pub fn strip_hop_by_hop(headers: &mut HeaderMap) {
    let listed = headers.get_all(header::CONNECTION).iter().filter_map(|value| value.to_str().ok());
    let named: Vec<HeaderName> =
        listed.flat_map(|list| list.split(',')).filter_map(|name| name.trim().parse().ok()).collect();
    for name in named.iter().map(HeaderName::as_str).chain(HOP_BY_HOP) {
        headers.remove(name);
    }
}

/// Whether some server would take this path for one of the readiness contract's, once it has tidied it.
pub fn is_contract(path: &str) -> bool {
    let (decoded, mut depth, mut inside) =
        (percent_encoding::percent_decode_str(path).decode_utf8_lossy(), 0_usize, false);
    for segment in decoded.split(['/', '\\']).filter_map(|segment| segment.split(';').next()) {
        match segment {
            "" | "." => {}
            ".." => depth = depth.saturating_sub(1),
            name => {
                inside = if depth == 0 { name.eq_ignore_ascii_case("warmfront") } else { inside };
                depth += 1;
            }
        }
    }
    inside && depth > 1
}

#[cfg(test)]
mod tests {
    #[test]
    fn no_spelling_of_the_contract_gets_through() {
        let hidden = ["/warmfront/drain", "//warmfront/drain", "/%77armfront%2Frole", "/a/../WarmFront;x/./drain"];
        assert_eq!(hidden.map(super::is_contract), [true; 4]);
        assert_eq!(
            ["/warmfront", "/blog/warmfront/status", "/warmfront/../order/1"].map(super::is_contract),
            [false; 3]
        );
    }
}
