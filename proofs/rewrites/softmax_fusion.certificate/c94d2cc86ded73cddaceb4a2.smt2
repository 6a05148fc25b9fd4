; What was simplified in the meaning of Div.
; `unsat` shows: (1 = 1) = true and (s[i0, 0] = 0) = false and (M = M) = true
(set-logic ALL)
(declare-fun n1 () Int)
(assert (>= n1 1))
(assert (<= n1 9223372036854775807))
(declare-fun i1 () Int)
(assert (and (<= 0 i1) (< i1 n1)))
(declare-fun x1 (Int Int) Real)
(define-fun t1 () Real (x1 i1 0))
(assert (> t1 0.0))
(assert (not (and (= (= 1 1) true) (and (= (= t1 0.0) false) (= (= n1 n1) true)))))
(check-sat)
