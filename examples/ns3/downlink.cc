// A sender keeps its queue full for its peers, over a channel of your choice. Prints the Mb/s that arrive.

#include "slopewise-wifi-manager.h"

#include <ns3/mobility-module.h>
#include <ns3/network-module.h>
#include <ns3/propagation-module.h>

using namespace ns3;

const uint32_t PACKET = 1500;
const uint16_t DATA = 0x88b5, NOISE = 0x88b6;
double g_settle = 4, g_seconds = 6, g_bytes = 0;

bool Arrive(Ptr<NetDevice>, Ptr<const Packet> packet, uint16_t protocol, const Address&) {
    if (protocol == DATA && Simulator::Now().GetSeconds() >= g_settle) g_bytes += packet->GetSize();
    return true;
}

void TopUp(Ptr<WifiNetDevice> sender, NetDeviceContainer peers, uint32_t turn) {
    Ptr<WifiMac> mac = sender->GetMac();
    Ptr<WifiMacQueue> queue = mac->GetTxopQueue(mac->GetQosSupported() ? AC_BE : AC_BE_NQOS);
    for (uint32_t waiting = queue->GetNPackets(); waiting < 128 * peers.GetN(); ++waiting)
        sender->Send(Create<Packet>(PACKET), peers.Get(turn++ % peers.GetN())->GetAddress(), DATA);
    Simulator::Schedule(MilliSeconds(1), TopUp, sender, peers, turn);
}

// A door that opens and shuts.
void Swing(Ptr<MatrixPropagationLossModel> obstacles, Ptr<RandomVariableStream> waits, double decibels, bool shut) {
    obstacles->SetDefaultLoss(shut ? decibels : 0);
    Simulator::Schedule(Seconds(waits->GetValue()), Swing, obstacles, waits, decibels, !shut);
}

void Babble(Ptr<NetDevice> neighbour, Ptr<RandomVariableStream> waits) {
    neighbour->Send(Create<Packet>(500), neighbour->GetBroadcast(), NOISE);
    Simulator::Schedule(Seconds(waits->GetValue()), Babble, neighbour, waits);
}

// With a stream of its own, so that every manager meets the same draws.
Ptr<RandomVariableStream> Between(double low, double high, int64_t stream) {
    return CreateObjectWithAttributes<UniformRandomVariable>("Min", DoubleValue(low), "Max", DoubleValue(high), "Stream",
                                                             IntegerValue(stream));
}

int main(int argc, char* argv[]) {
    std::string standard = "n", manager = "Slopewise";
    double metres = 30, speed = 0, doppler = 0, door = 0;
    bool nakagami = false, hidden = false;
    uint32_t count = 1;
    CommandLine line;
    line.AddValue("standard", "a, n or ac", standard);
    line.AddValue("manager", "Slopewise, Minstrel, MinstrelHt, ThompsonSampling or Ideal", manager);
    line.AddValue("peers", "how many; each is 10 m further than the last", count);
    line.AddValue("metres", "to the first peer, give or take 5%", metres);
    line.AddValue("speed", "m/s at which peers move away, once timing has begun", speed);
    line.AddValue("doppler", "Hz of Jakes fading", doppler);
    line.AddValue("nakagami", "a new fade for every frame", nakagami);
    line.AddValue("door", "dB of a loss that comes and goes about once a second", door);
    line.AddValue("hidden", "add a neighbour that the sender cannot hear", hidden);
    line.AddValue("settle", "seconds before timing begins", g_settle);
    line.AddValue("seconds", "that are timed", g_seconds);
    Config::SetDefault("ns3::WifiMacQueue::MaxSize", StringValue("5000p"));
    Config::SetDefault("ns3::WifiMacQueue::MaxDelay", StringValue("60s"));
    line.Parse(argc, argv);

    NodeContainer nodes(count + 2); // the sender, its peers, and the neighbour
    MobilityHelper mobility;
    mobility.SetMobilityModel("ns3::ConstantVelocityMobilityModel");
    mobility.Install(nodes);
    auto motion = [&](uint32_t node) { return nodes.Get(node)->GetObject<ConstantVelocityMobilityModel>(); };
    metres *= Between(0.95, 1.05, 0)->GetValue();
    for (uint32_t peer = 1; peer <= count; ++peer) {
        motion(peer)->SetPosition(Vector(metres + 10 * (peer - 1), 0, 0));
        Simulator::Schedule(Seconds(g_settle), &ConstantVelocityMobilityModel::SetVelocity, motion(peer), Vector(speed, 0, 0));
    }
    motion(count + 1)->SetPosition(Vector(2 * metres, 0, 0));

    auto obstacles = CreateObjectWithAttributes<MatrixPropagationLossModel>("DefaultLoss", DoubleValue(0));
    obstacles->SetLoss(motion(0), motion(count + 1), 200);
    Ptr<PropagationLossModel> path = CreateObject<LogDistancePropagationLossModel>();
    obstacles->SetNext(path);
    if (doppler > 0) {
        Config::SetDefault("ns3::JakesProcess::DopplerFrequencyHz", DoubleValue(doppler));
        path->SetNext(CreateObject<JakesPropagationLossModel>());
    } else if (nakagami) {
        path->SetNext(CreateObject<NakagamiPropagationLossModel>());
    }
    obstacles->AssignStreams(10);
    auto air = CreateObject<YansWifiChannel>();
    air->SetPropagationLossModel(obstacles);
    air->SetPropagationDelayModel(CreateObject<ConstantSpeedPropagationDelayModel>());

    YansWifiPhyHelper phy;
    UintegerValue antennas(standard == "a" ? 1 : 2);
    phy.SetChannel(air);
    phy.Set("Antennas", antennas);
    phy.Set("MaxSupportedTxSpatialStreams", antennas);
    phy.Set("MaxSupportedRxSpatialStreams", antennas);
    phy.Set("ChannelSettings", StringValue(standard == "ac" ? "{0, 80, BAND_5GHZ, 0}" : "{0, 20, BAND_5GHZ, 0}"));
    phy.DisablePreambleDetectionModel(); // or all rates would end at the same distance
    WifiMacHelper mac;
    mac.SetType("ns3::AdhocWifiMac");
    WifiHelper wifi;
    wifi.SetStandard(standard == "a" ? WIFI_STANDARD_80211a : standard == "n" ? WIFI_STANDARD_80211n : WIFI_STANDARD_80211ac);
    NetDeviceContainer devices, peers;
    for (uint32_t node = 0; node < nodes.GetN(); ++node) {
        wifi.SetRemoteStationManager("ns3::" + (node == 0 ? manager : "ConstantRate") + "WifiManager");
        devices.Add(wifi.Install(phy, mac, nodes.Get(node)));
        if (node == 0 || node > count) continue;
        peers.Add(devices.Get(node));
        devices.Get(node)->SetReceiveCallback(MakeCallback(Arrive));
    }
    wifi.AssignStreams(devices, 1000);

    Simulator::Schedule(MilliSeconds(1), TopUp, DynamicCast<WifiNetDevice>(devices.Get(0)), peers, 0);
    if (door > 0) Swing(obstacles, Between(0.4, 1.6, 1), door, false);
    if (hidden) Simulator::Schedule(MilliSeconds(50), Babble, devices.Get(count + 1), Between(0.001, 0.009, 2));
    Simulator::Stop(Seconds(g_settle + g_seconds));
    Simulator::Run();
    std::cout << 8e-6 * g_bytes / g_seconds << std::endl;
    Simulator::Destroy();
}
