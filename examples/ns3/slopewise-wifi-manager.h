// An ns-3 (3.37 or 3.44) rate manager whose choices a slopewise Fleet makes, in a Python process that it starts.
// Include this file in one source file of a simulation, and name "ns3::SlopewiseWifiManager" as a sender's manager.
// bridge.py describes the messages.
#pragma once

#include <ns3/core-module.h>
#include <ns3/wifi-module.h>

#include <cstdio>
#include <fcntl.h>
#include <sys/socket.h>
#include <sys/wait.h>
#include <unistd.h>

namespace ns3 {

// Later versions give channel widths and guard intervals types of their own.
#if __has_include(<ns3/wifi-units.h>)
#define SLOPEWISE_NS3_HAS_UNITS
using SlopewiseWidth = MHz_u;
#else
using SlopewiseWidth = uint16_t;
#endif

class SlopewiseWifiManager : public WifiRemoteStationManager {
  public:
    static TypeId GetTypeId() {
        static TypeId type =
            TypeId("ns3::SlopewiseWifiManager")
                .SetParent<WifiRemoteStationManager>()
                .AddConstructor<SlopewiseWifiManager>()
                .AddAttribute("Bridge", "The shell command that runs bridge.py.", StringValue("python3 bridge.py"),
                              MakeStringAccessor(&SlopewiseWifiManager::m_command), MakeStringChecker())
                .AddAttribute("FrameSize", "The usual frame, in bytes, by which rates are valued.", UintegerValue(1540),
                              MakeUintegerAccessor(&SlopewiseWifiManager::m_frameSize),
                              MakeUintegerChecker<uint32_t>(1, 7935));
        return type;
    }

  private:
    struct Peer : WifiRemoteStation {
        int link = -1; // its number in the Fleet, from its first data frame on
    };
    struct Attempt {
        int rate = -1;     // it stands until its outcome is known
        size_t frames = 0; // how many are on the air
    };

    void DoDispose() override {
        if (m_out) {
            std::fclose(m_out);
            std::fclose(m_in);
            waitpid(m_child, nullptr, 0);
            m_out = nullptr;
        }
        WifiRemoteStationManager::DoDispose();
    }

    void StartBridge() {
        int ends[2];
        NS_ABORT_MSG_IF(socketpair(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC, 0, ends) || (m_child = fork()) < 0,
                        "cannot start the bridge");
        if (m_child == 0) {
            dup2(ends[1], STDIN_FILENO);
            dup2(ends[1], STDOUT_FILENO);
            execl("/bin/sh", "sh", "-c", m_command.c_str(), static_cast<char*>(nullptr));
            _exit(127);
        }
        close(ends[1]);
        m_out = fdopen(ends[0], "w");
        m_in = fdopen(fcntl(ends[0], F_DUPFD_CLOEXEC, 0), "r");
        ListRates();
        for (const WifiTxVector& rate : m_rates)
            std::fprintf(m_out, "rate %.9g %d %.9g\n", rate.GetMode().GetDataRate(rate) / 1e6, rate.GetNss(),
                         Goodput(rate));
        GetPhy()->TraceConnectWithoutContext("PhyTxPsduBegin", MakeCallback(&SlopewiseWifiManager::OnAir, this));
    }

    // Those of the newest standard that this device has, at its full width. Peers are taken to have them too.
    void ListRates() {
        Ptr<WifiPhy> phy = GetPhy();
        auto kind = GetVhtSupported() ? WIFI_MOD_CLASS_VHT : WIFI_MOD_CLASS_HT;
        for (uint8_t streams = 1; streams <= (GetHtSupported() ? phy->GetMaxSupportedTxSpatialStreams() : 1); ++streams)
            for (const WifiMode& mode : GetHtSupported() ? phy->GetMcsList(kind) : phy->GetModeList()) {
                bool otherStreams = mode.GetModulationClass() == WIFI_MOD_CLASS_HT && mode.GetMcsValue() / 8 + 1 != streams;
                if (!otherStreams && mode.IsAllowed(phy->GetChannelWidth(), streams))
                    m_rates.push_back(VectorFor(mode, streams));
            }
    }

    WifiTxVector VectorFor(const WifiMode& mode, uint8_t streams) const {
        WifiTxVector vector;
        vector.SetMode(mode);
        vector.SetNss(streams);
        vector.SetNTx(GetNumberOfAntennas());
        vector.SetTxPowerLevel(GetDefaultTxPowerLevel());
#ifdef SLOPEWISE_NS3_HAS_UNITS
        vector.SetGuardInterval(NanoSeconds(800));
        vector.SetChannelWidth(GetPhy()->GetTxBandwidth(mode));
#else
        vector.SetGuardInterval(800);
        vector.SetChannelWidth(GetChannelWidthForTransmission(mode, GetPhy()->GetChannelWidth()));
#endif
        vector.SetPreambleType(GetPreambleForTransmission(mode.GetModulationClass(), GetShortPreambleEnabled()));
        vector.SetAggregation(mode.GetModulationClass() >= WIFI_MOD_CLASS_HT);
        return vector;
    }

    // Mb/s if nothing is lost: the most frames that one access to the channel can carry, over the time that it takes.
    double Goodput(const WifiTxVector& rate) const {
        Ptr<WifiPhy> phy = GetPhy();
        Time overhead = 2 * phy->GetSifs() + 10 * phy->GetSlot() + phy->GetBlockAckTxTime();
        double best = 0;
        for (uint32_t bytes = m_frameSize; bytes <= (rate.IsAggregation() ? 65535 : m_frameSize); bytes += m_frameSize) {
            Time airtime = WifiPhy::CalculateTxDuration(bytes, rate, phy->GetPhyBand());
            if (best > 0 && airtime > GetPpduMaxTime(rate.GetPreambleType())) break;
            best = 8e-6 * bytes / (airtime + overhead).GetSeconds();
        }
        return best;
    }

    WifiTxVector DoGetDataTxVector(WifiRemoteStation* station, SlopewiseWidth) override {
        if (!m_out) StartBridge();
        int& link = static_cast<Peer*>(station)->link;
        if (link < 0) link = m_links++;
        Attempt& attempt = m_attempts[GetAddress(station)];
        if (attempt.rate < 0) {
            std::fprintf(m_out, "choose %d %.9f\n", link, Simulator::Now().GetSeconds());
            std::fflush(m_out);
            NS_ABORT_MSG_IF(std::fscanf(m_in, "%d", &attempt.rate) != 1, "no answer from: " << m_command);
        }
        return m_rates.at(attempt.rate);
    }

    // The MAC's reports can repeat, or be about frames that are not data. Only one follows each transmission of data.
    void OnAir(WifiConstPsduMap psdus, WifiTxVector, double) {
        for (const auto& [id, psdu] : psdus)
            if (psdu->GetHeader(0).IsData() && m_attempts.count(psdu->GetAddr1()))
                m_attempts[psdu->GetAddr1()].frames = psdu->GetNMpdus();
    }

    void Conclude(WifiRemoteStation* station, size_t delivered, double snr) {
        int link = static_cast<Peer*>(station)->link;
        if (link < 0) return;
        if (snr > 0) std::fprintf(m_out, "signal %d %.3f\n", link, RatioToDb(snr));
        Attempt& attempt = m_attempts[GetAddress(station)];
        if (attempt.frames == 0 || attempt.rate < 0) return;
        std::fprintf(m_out, "record %d %.9f %d %zu %zu\n", link, Simulator::Now().GetSeconds(), attempt.rate,
                     std::min(delivered, attempt.frames), attempt.frames);
        attempt = Attempt();
    }

    void DoReportDataOk(WifiRemoteStation* peer, double snr, WifiMode, double, SlopewiseWidth, uint8_t) override {
        Conclude(peer, 1, snr);
    }
    void DoReportDataFailed(WifiRemoteStation* peer) override { Conclude(peer, 0, 0); }
    void DoReportAmpduTxStatus(WifiRemoteStation* peer, uint16_t acknowledged, uint16_t, double snr, double,
                               SlopewiseWidth, uint8_t) override {
        Conclude(peer, acknowledged, snr);
    }

    WifiRemoteStation* DoCreateStation() const override { return new Peer; }
    WifiTxVector DoGetRtsTxVector(WifiRemoteStation*) override { return VectorFor(GetDefaultMode(), 1); }
    void DoReportRxOk(WifiRemoteStation*, double, WifiMode) override {}
    void DoReportRtsOk(WifiRemoteStation*, double, WifiMode, double) override {}
    void DoReportRtsFailed(WifiRemoteStation*) override {}
    void DoReportFinalRtsFailed(WifiRemoteStation*) override {}
    void DoReportFinalDataFailed(WifiRemoteStation*) override {}

    std::string m_command;
    uint32_t m_frameSize;
    std::vector<WifiTxVector> m_rates;
    std::map<Mac48Address, Attempt> m_attempts;
    int m_links = 0;
    pid_t m_child = 0;
    FILE *m_in = nullptr, *m_out = nullptr;
};

NS_OBJECT_ENSURE_REGISTERED(SlopewiseWifiManager);

} // namespace ns3
