"""Samplers of scipy.stats, each against its own CDF, over wide ranges of its shapes."""

from inspect import Parameter, Signature

from audit import Case, cases, searched, whole
from scipy import stats

from esseen import Range

POSITIVE = Range(1e-2, 1e3, "log")
MODERATE = Range(0.1, 100, "log")
SIGNED = Range(-5, 5)
ZEROS = "exact zeros where a power underflows or overflows"
INFINITIES = "infinite draws where a power underflows or overflows"


def own(name, known="", expect=None, **over):
    family = getattr(stats, name)

    def sampler(rng, count, **shapes):
        return family.rvs(size=count, random_state=rng, **shapes)

    def law(**shapes):
        return family(**shapes)

    # A stated value gets the parameters that its signature names, and those differ from family to family.
    law.__signature__ = Signature([Parameter(shape, Parameter.KEYWORD_ONLY) for shape in over])
    return Case(sampler, law, over, known, expect)


CASES = {
    "alpha": own("alpha", a=POSITIVE),
    "argus": own("argus", chi=Range(1e-3, 30, "log")),
    "betabinom": own("betabinom", n=whole(1, 1e3), a=POSITIVE, b=POSITIVE),
    "betaprime": own("betaprime", a=POSITIVE, b=POSITIVE),
    "bradford": own("bradford", c=Range(1e-6, 1e6, "log")),
    "burr": own("burr", c=MODERATE, d=MODERATE),
    "burr12": own("burr12", c=Range(1, 100, "log"), d=MODERATE),
    "chi": own("chi", df=Range(0.1, 1e6, "log")),
    "chi, tiny": own("chi", ZEROS, df=Range(0.01, 0.1, "log")),
    "crystalball": own("crystalball", beta=Range(0.1, 10, "log"), m=Range(1.1, 50, "log")),
    "dgamma": own("dgamma", a=POSITIVE),
    "dlaplace": own("dlaplace", a=Range(1e-4, 20, "log")),
    "dweibull": own("dweibull", c=POSITIVE),
    "exponnorm": own("exponnorm", K=POSITIVE),
    "exponpow": own("exponpow", b=POSITIVE),
    "exponweib": own("exponweib", a=MODERATE, c=MODERATE),
    "fatiguelife": own("fatiguelife", c=Range(1e-3, 30, "log")),
    "fatiguelife, huge": own("fatiguelife", "negative draws", c=Range(30, 1e6, "log")),
    "fisk": own("fisk", c=POSITIVE),
    "foldcauchy": own("foldcauchy", c=POSITIVE),
    "foldnorm": own("foldnorm", c=POSITIVE),
    "genextreme": own("genextreme", c=SIGNED),
    "gengamma": own("gengamma", a=MODERATE, c=MODERATE),
    "genhalflogistic": own("genhalflogistic", c=Range(1e-2, 5, "log")),
    "genlogistic": own("genlogistic", c=MODERATE),
    "genlogistic, tiny": own("genlogistic", INFINITIES, "broken", c=Range(1e-3, 0.1, "log")),
    "gennorm": own("gennorm", beta=Range(0.1, 1e3, "log")),
    "genpareto": own("genpareto", c=SIGNED),
    "gompertz": own("gompertz", c=Range(1e-6, 1e6, "log")),
    "halfgennorm": own("halfgennorm", beta=Range(0.1, 20, "log")),
    "halfgennorm, huge": own("halfgennorm", ZEROS, beta=Range(20, 1e3, "log")),
    "invgamma": own("invgamma", a=POSITIVE),
    "invgauss": own("invgauss", mu=Range(1e-3, 1e6, "log")),
    "invweibull": own("invweibull", c=POSITIVE),
    "johnsonsb": own("johnsonsb", a=SIGNED, b=Range(0.3, 100, "log")),
    "johnsonsu": own("johnsonsu", a=SIGNED, b=MODERATE),
    "kappa3": own("kappa3", a=Range(0.01, 20, "log")),
    "kappa3, huge": own("kappa3", ZEROS, a=Range(20, 1e3, "log")),
    "kappa4": own("kappa4", h=Range(0, 2), k=Range(-2, 2)),
    "kappa4, h below 0": own("kappa4", "NaN at k = 0", "broken", h=Range(-2, 0), k=Range(-2, 2)),
    "laplace_asymmetric": own("laplace_asymmetric", kappa=POSITIVE),
    "loggamma": own("loggamma", c=Range(1e-4, 1e4, "log")),
    "loglaplace": own("loglaplace", c=POSITIVE),
    "mielke": own("mielke", k=Range(0.5, 100, "log"), s=Range(0.1, 10, "log")),
    "mielke, huge": own("mielke", ZEROS, k=MODERATE, s=Range(10, 100, "log")),
    "nakagami": own("nakagami", nu=Range(0.1, 1e3, "log")),
    "pearson3": own("pearson3", skew=SIGNED),
    "planck": own("planck", lambda_=Range(1e-4, 20, "log")),
    "powerlognorm": own("powerlognorm", c=MODERATE, s=Range(0.1, 5, "log")),
    "powernorm": own("powernorm", c=MODERATE),
    "powernorm, tiny": own("powernorm", INFINITIES, "broken", c=Range(1e-3, 0.1, "log")),
    "rdist": own("rdist", c=Range(0.3, 1e4, "log")),
    "rice": own("rice", b=Range(1e-3, 100, "log")),
    "skellam": own("skellam", mu1=POSITIVE, mu2=POSITIVE),
    "truncexpon": own("truncexpon", b=Range(1e-6, 1e3, "log")),
    "truncpareto": own("truncpareto", b=POSITIVE, c=Range(1.01, 1e6, "log")),
    "tukeylambda": own("tukeylambda", lam=SIGNED),
    "wrapcauchy": own("wrapcauchy", c=Range(1e-4, 0.9999, "logit")),
    "yulesimon": own("yulesimon", alpha=Range(1, 100, "log")),
}


@cases(CASES)
def test_sampler(case):
    assert searched(case)
