// A backend in Node. It stores an order, finds it for a trip, and prints what it saw.
//
//   node client.js ADDRESS '{"origin": {"lat": …, "lng": …}, "pickup": …, "dropoff": …, "destination": …}'
import { timestampFromMs, timestampMs } from "@bufbuild/protobuf/wkt";
import { Code, ConnectError, createClient } from "@connectrpc/connect";
import { createGrpcTransport, Http2SessionManager } from "@connectrpc/connect-node";

import { MatchingService } from "./gen/shunlu/v1/matching_pb.js";

const baseUrl = `http://${process.argv[2]}`;
const { origin, pickup, dropoff, destination } = JSON.parse(process.argv[3]);
const sessionManager = new Http2SessionManager(baseUrl);
const matching = createClient(MatchingService, createGrpcTransport({ baseUrl, sessionManager }));

const leavesMs = Date.now() + 3_600_000;
const window = { earliest: timestampFromMs(leavesMs) };
const order = { orderId: "顺路-1", version: 2n ** 53n + 1n, pickup, dropoff, pickupWindow: window };
await matching.upsertOrders({ orders: [order] });
const { orders } = await matching.getOrders({ orderIds: [order.orderId] });

const trip = { origin, destination, departureWindow: window };
const { matches } = await matching.matchOrders({ trip });
const refusal = await matching
  .matchOrders({ trip: { ...trip, origin: { lat: 45, lng: 45 } } })
  .catch(ConnectError.from);
sessionManager.abort();

console.log(
  JSON.stringify({
    version: String(orders[0].version),
    matches: matches.map((match) => ({
      orderId: match.orderId,
      detourS: match.detourS,
      pickupAfterS: (timestampMs(match.pickupTime) - leavesMs) / 1000,
    })),
    refusal: { code: Code[refusal.code], details: refusal.details.map((each) => each.type) },
  }),
);
