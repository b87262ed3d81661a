"""References over dense matrices, in which NaN is a missing rating."""

import numpy as np


def random_ratings(seed, n_users, n_items, density, whole=True):
    """Skewed, so that some columns are popular and some rare. No row or column is empty."""
    rng = np.random.default_rng(seed)
    has = rng.random((n_users, n_items)) < density * 2 * rng.random(n_items) ** 2
    has[np.arange(n_users), rng.integers(n_items, size=n_users)] = True
    has[rng.integers(n_users, size=n_items), np.arange(n_items)] = True
    values = rng.integers(1, 6, has.shape) if whole else rng.uniform(1, 5, has.shape).astype(np.float32)
    return np.where(has, values, np.nan)


def as_table(matrix):
    users, items = np.nonzero(~np.isnan(matrix))
    return {"user": users, "item": items, "rating": matrix[users, items]}


def top_n(scores, n):
    return [sorted((c for c in range(len(row)) if row[c] > -np.inf), key=lambda c: (-row[c], c))[:n] for row in scores]


def bias_parts(matrix):
    mean, has = np.nanmean(matrix), ~np.isnan(matrix)
    users = np.zeros(len(matrix))
    for _ in range(2):
        items = np.nansum(matrix - mean - users[:, None], axis=0) / (has.sum(axis=0) + 5)
        users = np.nansum(matrix - mean - items, axis=1) / (has.sum(axis=1) + 10)
    return mean, users, items


def biases(matrix):
    mean, users, items = bias_parts(matrix)
    return mean + users[:, None] + items


def trust(matrix, n_neighbors, shrinkage):
    """Hide every fourth rating, and regress its error on the neighbours' correction, as if it had never been seen."""
    (mean, _, items), has = bias_parts(matrix), ~np.isnan(matrix)
    hidden = has & ((has.cumsum().reshape(has.shape) - 1) % 4 == 0)
    everyone, errors, corrections = matrix - biases(matrix), [], []
    for user, item in zip(*np.nonzero(hidden), strict=True):
        left = np.where(hidden[user], np.nan, matrix[user]) - mean - items
        bias = np.nansum(left) / (np.count_nonzero(~np.isnan(left)) + 10)
        own, others = np.nan_to_num(left - bias), np.nan_to_num(everyone)
        cosines = others @ own / np.linalg.norm(others, axis=1) / (np.linalg.norm(own) or 1)
        raters = [v for v in np.argsort(-cosines) if v != user and has[v, item] and cosines[v] > 0][:n_neighbors]
        error = matrix[user, item] - mean - bias - items[item]
        pull = error / (has[:, item].sum() + 5 - 1)
        corrections.append(cosines[raters] @ (everyone[raters, item] + pull) / (cosines[raters].sum() + shrinkage))
        errors.append(error + pull)
    return np.clip(np.dot(corrections, errors) / np.dot(corrections, corrections), 0, 1)


def distances(matrix):
    filled = np.nan_to_num(matrix).astype(float)
    return np.array([np.sqrt(((filled - row) ** 2).sum(axis=1)) for row in filled])


def similarity(matrix, name):
    """With 0 on the diagonal."""
    has, result = ~np.isnan(matrix), np.zeros((len(matrix),) * 2)
    if name == "pearson":
        matrix = matrix - np.nanmean(matrix, axis=1, keepdims=True)
    filled = np.nan_to_num(matrix)
    for a, b in np.ndindex(result.shape):
        both = has[a] & has[b]
        x, y = (filled[a][both], filled[b][both]) if name == "pearson" else (filled[a], filled[b])
        if name == "jaccard":
            result[a, b] = both.sum() / (has[a] | has[b]).sum()
        elif name == "euclidean":
            result[a, b] = 1 / (1 + np.linalg.norm(x - y))
        elif name == "walk":
            result[a, b] = (1 / has.sum(axis=0)[both]).sum() / has[b].sum()
        elif x.any() and y.any():
            result[a, b] = x @ y / np.linalg.norm(x) / np.linalg.norm(y)
    np.fill_diagonal(result, 0)
    return result


def keep_best(weights, n):
    kept = np.zeros_like(weights)
    for row, best in enumerate(top_n(weights, n)):
        kept[row, best] = weights[row, best]
    return np.maximum(kept, 0)


def weighted_means(weights, values, shrinkage=0.0, best_raters=None):
    """NaN where no rater has weight."""
    result = np.full((len(weights), values.shape[1]), np.nan)
    for user, item in np.ndindex(result.shape):
        raters = [v for v in range(len(values)) if weights[user, v] > 0 and not np.isnan(values[v, item])]
        raters = sorted(raters, key=lambda v: -weights[user, v])[:best_raters]
        if raters:
            result[user, item] = (
                weights[user, raters] @ values[raters, item] / (weights[user, raters].sum() + shrinkage)
            )
    return result


def max_min(matrix):
    d = distances(matrix)
    mean = d[np.triu_indices(len(d), 1)].mean()
    alpha, centers = mean / d.max(), [int((d < mean).sum(axis=1).argmax())]
    centers.append(int(d[centers[0]].argmax()))
    while d[centers].min(axis=0).max() > alpha * d[centers[0], centers[1]]:
        centers.append(int(d[centers].min(axis=0).argmax()))
    return d[centers].argmin(axis=0), centers, alpha


def cluc_cf(matrix):
    labels, means = max_min(matrix)[0], np.nanmean(matrix, axis=1, keepdims=True)
    by_items = weighted_means(similarity(matrix.T, "jaccard"), matrix.T).T
    by_users = weighted_means(similarity(matrix, "euclidean") * (labels[:, None] == labels), matrix - means)
    return (means + np.where(np.isnan(by_items), means, by_items)) / 2 + np.nan_to_num(by_users)


def sgd_step(p, q, biases, value, rate, bias_rate, penalty):
    """One update, in place."""
    error = value - biases.sum() - p @ q
    p[:], q[:] = p + rate * (error * q - penalty * p), q + rate * (error * p - penalty * q)
    biases += bias_rate * (error - penalty * biases)


def ease(has, penalty):
    """Each column by its own ridge regression on the others."""
    weights = np.zeros((has.shape[1],) * 2)
    for item in range(has.shape[1]):
        others = np.arange(has.shape[1]) != item
        x = has[:, others].astype(float)
        weights[others, item] = np.linalg.solve(x.T @ x + penalty * np.eye(x.shape[1]), x.T @ has[:, item])
    return weights


def als_rows(confidences, fixed, penalty):
    rows = []
    for row in confidences:
        weights = np.nan_to_num(row, nan=1)
        system = fixed.T @ np.diag(weights) @ fixed + penalty * np.eye(fixed.shape[1])
        rows.append(np.linalg.solve(system, fixed.T @ (weights * ~np.isnan(row))))
    return np.array(rows)


def list_metrics(ranked, relevant, n):
    hits = [item in relevant for item in ranked]
    ideal = sum(1 / np.log2(place + 2) for place in range(min(n, len(relevant))))
    return {
        "precision": sum(hits) / n,
        "recall": sum(hits) / len(relevant),
        "hit_rate": float(any(hits)),
        "mrr": 1 / (hits.index(True) + 1) if any(hits) else 0,
        "ndcg": sum(hit / np.log2(place + 2) for place, hit in enumerate(hits)) / ideal,
        "map": sum(hit * sum(hits[: place + 1]) / (place + 1) for place, hit in enumerate(hits))
        / min(n, len(relevant)),
    }
