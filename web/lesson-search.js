// Groups lessons by topic, and finds them by what a learner has seen.

import { get } from './api.js';

/** @typedef {{name: string, title: string, question?: string, topic?: string, symptoms?: string[]}} Summary */

/** Of a pasted error, only the start goes into the address. */
const MAX_QUERY_LENGTH = 500;

/** @param {Summary[]} lessons @returns {[string, Summary[]][]} in order of first appearance */
export function byTopic(lessons) {
  const topicOf = (/** @type {Summary} */ { topic }) => topic || 'Other';
  return [...new Set(lessons.map(topicOf))].map((topic) => [topic, lessons.filter((lesson) => topicOf(lesson) === topic)]);
}

/** Those that fit, best first. @param {string} query @returns {Promise<Summary[]>} */
export const search = async (query) =>
  (await get(`/experiments?${new URLSearchParams({ search: query.slice(0, MAX_QUERY_LENGTH) })}`)).experiments;

/** Each lesson's first symptom, which is its most telling. @param {Summary[]} lessons */
export const leadingSymptoms = (lessons) => [...new Set(lessons.flatMap(({ symptoms = [] }) => symptoms.slice(0, 1)))];
